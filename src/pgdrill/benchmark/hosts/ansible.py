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
    # No shared connection, which would outlive pgdrill. A host that is silent for half a minute counts as lost.
    "ANSIBLE_SSH_ARGS": "-C -o ControlMaster=no -o ControlPath=none -o ServerAliveInterval=5 -o ServerAliveCountMax=6",
    "ANSIBLE_SSH_USETTY": "1",
}
_FAILURE = re.compile(r"^fatal: \[.*?\]: (UNREACHABLE|FAILED)! => (\{.*\})$", re.MULTILINE)
_SSH_NOISE = re.compile(r"(Shared c|C)onnection to .* closed|Warning: Permanently added")


@dataclass(frozen=True)
class Inventory:
    source: str  # an inventory file, or host names separated by commas

    def hosts(self) -> list[str]:
        if "," not in self.source and not Path(self.source).exists():
            raise UsageError(f"--hosts {self.source} does not exist. Give an inventory, or names as in a,b or a,")
        argv = [_program("ansible"), f"--inventory={self.source}", "--list-hosts", "all"]
        listing = process.run(argv, env=_environment(), user=sudo_caller(), check=False)
        names = re.findall(r"(?m)^    (\S.*)$", listing.stdout)
        if listing.returncode or not names:
            raise UsageError(f"--hosts {self.source} names no host:\n{process.tail(listing.stderr, 8)}")
        if invalid := [name for name in names if not re.fullmatch(r"\w[\w.:@-]*", name, re.ASCII)]:
            raise UsageError(f"--hosts: bad host name {invalid[0]!r}. Save the inventory as plain UTF-8, with no BOM")
        return names

    @contextlib.contextmanager
    def play(self, host: str, job: str, folder: Path, *, stop: bool = False) -> Iterator[subprocess.Popen[bytes]]:
        """Start the playbook that runs, or stops, the job packed in `folder`. The results arrive in that folder."""
        variables = json.dumps({"pgdrill_job": job, "pgdrill_local": str(folder)})
        limit = f"~^{re.escape(host)}$".replace(":", r"\x3a")  # Ansible splits a pattern at colons.
        options = [f"--inventory={self.source}", f"--limit={limit}", f"--extra-vars={variables}"]
        if stop:
            options.append("--tags=stop")
        argv, env, user = [_program("ansible-playbook"), *options, str(_PLAYBOOK)], _environment(), sudo_caller()
        with (
            (folder / "ansible.log").open("wb") as log,
            process.spawn(argv, env=env, user=user, stdout=log, stderr=log, death_signal=signal.SIGTERM) as child,
        ):
            yield child


def read_playbook_failure(folder: Path) -> str:
    """Return why the playbook failed, from its log in this folder."""
    log = (folder / "ansible.log").read_text(errors="replace")
    if not (failure := _FAILURE.search(log)):
        return _last_lines(log, 4)
    report = json.loads(failure[2])
    # When Ansible cannot run a module, its own message is only about the JSON that it did not get.
    lines = [line for key in ("module_stdout", "module_stderr") for line in str(report.get(key, "")).splitlines()]
    if host_output := "\n".join(line for line in lines if line.strip() and not _SSH_NOISE.match(line)):
        return f"Ansible could not run Python there. The host said: {_last_lines(host_output, 3)}"
    message = _last_lines(str(report.get("msg", "")), 3)
    return f"it could not be reached, or was lost ({message})" if failure[1] == "UNREACHABLE" else message


def _last_lines(text: str, count: int) -> str:
    """Return the last lines of a text, joined into one."""
    return " ".join(process.tail(text, count).split())


def _program(name: str) -> str:
    if path := shutil.which(name, path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])):
        return path
    raise PgdrillError(f"--hosts needs Ansible: run `{sys.executable} -m pip install ansible-core`")


def _environment() -> dict[str, str]:
    """Return Ansible's environment. Under sudo, it uses the keys and settings of the user who called sudo."""
    if caller := sudo_caller():
        with contextlib.suppress(KeyError):
            return _SETTINGS | {"HOME": pwd.getpwuid(caller.uid).pw_dir}
    return _SETTINGS
