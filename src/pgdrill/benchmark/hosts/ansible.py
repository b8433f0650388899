"""Reach hosts through Ansible's own programs, and so through the user's OpenSSH."""

import contextlib
import json
import os
import pwd
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pgdrill.errors import PgdrillError, UsageError
from pgdrill.system import process
from pgdrill.system.users import sudo_caller

_PLAYBOOK = Path(__file__).with_name("playbook.yml")
_SETTINGS = {
    "LC_ALL": "C.UTF-8",
    "ANSIBLE_NOCOLOR": "1",
    "ANSIBLE_STDOUT_CALLBACK": "default",
    "ANSIBLE_CALLBACK_RESULT_FORMAT": "json",
    "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "1",
    # No shared connection, which would outlive pgdrill. A host that is silent for half a minute is given up.
    "ANSIBLE_SSH_ARGS": "-C -o ControlMaster=no -o ControlPath=none -o ServerAliveInterval=5 -o ServerAliveCountMax=6",
    "ANSIBLE_SSH_USETTY": "1",
}
_FAILURE = re.compile(r"^fatal: \[.*?\]: (UNREACHABLE|FAILED)! => (\{.*\})$", re.MULTILINE)
_FROM_SSH = re.compile(r"(Shared c|C)onnection to .* closed|Warning: Permanently added")


@dataclass(frozen=True)
class Inventory:
    source: str
    """A file, or names with commas."""

    def hosts(self) -> list[str]:
        if "," not in self.source and not Path(self.source).exists():
            raise UsageError(f"--hosts {self.source} does not exist. Give an inventory, or names as in a,b or a,")
        argv = [_program("ansible"), f"--inventory={self.source}", "--list-hosts", "all"]
        done = process.run(argv, env=_environment(), user=sudo_caller(), check=False)
        names = re.findall(r"(?m)^    (\S.*)$", done.stdout)
        if done.returncode or not names:
            raise UsageError(f"--hosts {self.source} names no host:\n{process.tail(done.stderr, 8)}")
        if odd := [name for name in names if not re.fullmatch(r"\w[\w.:@-]*", name, re.ASCII)]:
            raise UsageError(f"--hosts: {odd[0]!r} is no host's name. Save the inventory as plain UTF-8, with no BOM")
        return names

    @contextlib.contextmanager
    def play(self, host: str, job: str, folder: Path, *, stop: bool = False) -> Iterator[subprocess.Popen[bytes]]:
        """Start the job that is in `folder`, where its results will be too."""
        variables = json.dumps({"pgdrill_job": job, "pgdrill_local": str(folder)})
        argv = [
            _program("ansible-playbook"),
            f"--inventory={self.source}",
            f"--limit=~^{re.escape(host)}$".replace(":", r"\x3a"),
        ]
        argv += [f"--extra-vars={variables}", *["--tags=stop"] * stop, str(_PLAYBOOK)]
        with (
            (folder / "ansible.log").open("wb") as log,
            process.spawn(
                argv, env=_environment(), user=sudo_caller(), stdout=log, stderr=log, death_signal=signal.SIGTERM
            ) as child,
        ):
            yield child


def failure_of(folder: Path) -> str:
    """Why the play in this folder failed."""
    said = (folder / "ansible.log").read_text(errors="replace")
    if not (found := _FAILURE.search(said)):
        return " ".join(process.tail(said, 4).split())
    report = json.loads(found[2])
    # When Ansible cannot run a module, its own message is only about the JSON that it did not get.
    from_host = [line for key in ("module_stdout", "module_stderr") for line in str(report.get(key, "")).splitlines()]
    from_host = [line for line in from_host if line.strip() and not _FROM_SSH.match(line)]
    if from_host:
        return f"Ansible could not run Python there. The host said: {' '.join(' '.join(from_host[-3:]).split())}"
    words = " ".join(process.tail(str(report.get("msg", "")), 3).split())
    return f"it could not be reached, or was lost ({words})" if found[1] == "UNREACHABLE" else words


def _program(name: str) -> str:
    if found := shutil.which(name, path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])):
        return found
    raise PgdrillError(f"--hosts needs Ansible: run `{sys.executable} -m pip install ansible-core`")


def _environment() -> dict[str, str]:
    """Under sudo, the keys and settings are those of the user who called it."""
    if caller := sudo_caller():
        with contextlib.suppress(KeyError):
            return _SETTINGS | {"HOME": pwd.getpwuid(caller.uid).pw_dir}
    return _SETTINGS
