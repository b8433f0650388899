"""Test hosts: a real sshd in a network namespace of its own, with a home folder of its own."""

import contextlib
import os
import secrets
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

from pgdrill.system.process import spawn
from pgdrill.system.scratch import scratch_cgroup, scratch_folder
from support.programs import ROOT, eventually


def ip(*words):
    subprocess.run(["ip", *words], check=True)


class Farm:
    """pgdrill runs in a namespace too, whose only links lead to the hosts."""

    def __init__(self, stack, names):
        self._stack, self._tag = stack, f"pgdrill-{secrets.token_hex(3)}"
        self.folder = stack.enter_context(scratch_folder())
        self.folder.chmod(0o755)
        self.inside = ["ip", "netns", "exec", self._namespace("leader")]
        self.addresses = {name: f"192.0.2.{4 * number + 2}" for number, name in enumerate(names)}
        self._running = {name: stack.enter_context(contextlib.ExitStack()) for name in names}
        self._cgroups = {}
        for key in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / key], check=True)
        (self.folder / "known").write_text(f"* {(self.folder / 'host.pub').read_text()}")
        requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "-c", ROOT / "constraints.txt"]
        subprocess.run([*pip, "--dest", self.folder / "wheels", *requirements], check=True)
        Path("/run/sshd").mkdir(exist_ok=True)
        for number, name in enumerate(names):
            self._link(name, number)
            self.start(name)

    def inventory(self, *names):
        path = self.folder / f"inventory-{'-'.join(names)}"
        hosts = "".join(f"{name} ansible_host={self.addresses[name]}\n" for name in names)
        options = f"-F /dev/null -i {self.folder}/user -o UserKnownHostsFile={self.folder}/known"
        temporary = f"ansible_remote_tmp={self.folder}/ansible"
        path.write_text(
            f"[farm]\n{hosts}[farm:vars]\nansible_user=root\n{temporary}\nansible_ssh_common_args={options}\n"
        )
        return path

    def home(self, name):
        return self.folder / f"home-{name}"

    def start(self, name):
        self.home(name).mkdir(exist_ok=True)
        settings = {
            "HostKey": self.folder / "host",
            "AuthorizedKeysFile": self.folder / "user.pub",
            "ListenAddress": self.addresses[name],
            "SetEnv": f"HOME={self.home(name)} PIP_NO_INDEX=1 PIP_FIND_LINKS={self.folder}/wheels",
            "Subsystem": "sftp internal-sftp",
            "PidFile": self.home(name) / "sshd.pid",
            "KexAlgorithms": "curve25519-sha256",  # the default costs far more CPU time for each connection
            "StrictModes": "no",
            "UsePAM": "yes",
        }
        settings["PidFile"].unlink(missing_ok=True)
        argv = ["nsenter", f"--net=/run/netns/{self._tag}-{name}", "/usr/sbin/sshd", "-D", "-f", "/dev/null"]
        self._cgroups[name] = self._running[name].enter_context(scratch_cgroup())
        self._running[name].enter_context(
            spawn([*argv, *(f"-o{key}={value}" for key, value in settings.items())], cgroup=self._cgroups[name])
        )
        eventually(settings["PidFile"].exists)

    def pids(self, name):
        """Return the pids of everything on the host, its servers included."""
        return [int(pid) for pid in subprocess.check_output(["ip", "netns", "pids", f"{self._tag}-{name}"]).split()]

    def kill(self, name):
        """Kill everything as a power failure would, but leave pgdrill's janitor to remove its folders."""
        for pid in self.pids(name):
            with contextlib.suppress(OSError):
                if b"janitor.py" not in Path(f"/proc/{pid}/cmdline").read_bytes():
                    os.kill(pid, signal.SIGKILL)
        eventually(lambda: not self.pids(name))
        self._running[name].close()

    def _namespace(self, name):
        ip("netns", "add", f"{self._tag}-{name}")
        self._stack.callback(ip, "netns", "delete", f"{self._tag}-{name}")
        return f"{self._tag}-{name}"

    def _link(self, name, number):
        ends = {f"{self._tag}-leader": f"192.0.2.{4 * number + 1}", self._namespace(name): self.addresses[name]}
        leader, host = ends
        ip("link", "add", name, "netns", leader, "type", "veth", "peer", "name", name, "netns", host)
        for namespace, address in ends.items():
            ip("-n", namespace, "address", "add", f"{address}/30", "dev", name)
            ip("-n", namespace, "link", "set", name, "up")


@contextlib.contextmanager
def farm(*names):
    with contextlib.ExitStack() as stack:
        yield Farm(stack, names)
