"""Other hosts, as QEMU guests in software emulation. They have no network, and their files are in memory.

Counts mean something in such a guest, and times do not.
"""

import base64
import contextlib
import gzip
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import tomllib
from pathlib import Path

from pgdrill.postgres.builds import cache
from pgdrill.system.process import spawn
from support.programs import ROOT

SUITES = {"debian12": ("bookworm", "3.11"), "debian13": ("trixie", "3.13")}
MACHINES = {
    # With a thread for each CPU, an x86 kernel now and then panics as it patches a tracepoint into its own code.
    "amd64": ("x86_64", "ttyS0", ["-M", "q35", "-cpu", "Nehalem", "-accel", "tcg,thread=single"]),
    "arm64": ("aarch64", "ttyAMA0", ["-M", "virt", "-cpu", "cortex-a72", "-accel", "tcg,thread=multi"]),
}
GUESTS = [f"{system}-{arch}" for system in SUITES for arch in MACHINES]
TOOLS = ("cpio", "mmdebstrap", "qemu-system-aarch64", "qemu-system-x86_64")
PACKAGES = (
    "base-files base-passwd bash binutils bison bpftrace bzip2 coreutils dash flex gcc grep gzip "
    "libbpf-tools libc-bin libc6-dev libdevel-nytprof-perl libpq-dev linux-perf make mount patch postgresql python3 "
    "sed tar util-linux"
)
UNUSED = (
    "boot",
    "usr/lib/modules",
    "lib/modules",
    "usr/share/doc",
    "usr/share/man",
    "usr/share/locale",
    "var/cache/apt",
)
NICE = -10
ACCOUNTS = {"root": 0, "postgres": 100, "nobody": 65534}


class Guest:
    def __init__(self, qemu):
        self._qemu = qemu
        self._answer(600)

    def run(self, script, timeout=1200):
        """Return the output of a Bash script, which must succeed."""
        self._qemu.stdin.write(base64.b64encode(script.encode()) + b"\n")
        self._qemu.stdin.flush()
        status, output = self._answer(timeout)
        assert status == 0, output
        return output

    def _answer(self, timeout):
        console, limit = [], threading.Timer(timeout, self._qemu.kill)
        limit.start()
        try:
            for line in self._qemu.stdout:
                if line.startswith(b"@@ "):
                    _, status, packed = line.split(b" ")
                    return int(status), gzip.decompress(base64.b64decode(packed)).decode(errors="replace")
                console.append(line.decode(errors="replace"))
        finally:
            limit.cancel()
        raise AssertionError(f"the guest ended, or was silent for {timeout} s:\n{''.join(console[-40:])}")


@contextlib.contextmanager
def boot(name):
    machine, console, options = MACHINES[name.partition("-")[2]]
    image = image_of(name)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        overlay, initrd = Path(folder, "overlay"), Path(folder, "initrd")
        shutil.copytree(ROOT / "src", overlay / "opt/pgdrill/src", ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "tests/guests/init.sh", overlay / "init")
        (overlay / "init").chmod(0o755)
        shutil.copy(image / "files.cpio", initrd)
        pack(overlay, initrd)
        argv = [f"qemu-system-{machine}", *options, "-smp", "2", "-m", "6G"]
        argv += ["-nic", "none", "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot"]
        argv += ["-kernel", image / "kernel", "-initrd", initrd]
        argv += ["-append", f"console={console} loglevel=1 panic=-1 mitigations=off init_on_alloc=0"]
        with spawn(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as qemu:
            raise_priority(qemu.pid)
            yield Guest(qemu)


def raise_priority(pid):
    """A guest that other tests starve finds its own tools late or stuck. With autogroups, sessions share the CPU."""
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PGRP, pid, NICE)
        Path(f"/proc/{pid}/autogroup").write_text(str(NICE))


def image_of(name):
    """Return a cached folder with the kernel, and an archive of the packages and of pgdrill's dependencies."""
    system, _, arch = name.partition("-")
    suite, python = SUITES[system]
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]

    def fill(into):
        native = into.parent / "native"
        root = native / "guest"
        extract(suite, native, "--include=base-files python3")
        extract(suite, root, f"--arch={arch}", f"--include=linux-image-{arch} {PACKAGES}")
        shutil.move(next(root.glob("boot/vmlinuz-*")), into / "kernel")
        for unused in UNUSED:
            shutil.rmtree(root / unused, ignore_errors=True)
        configure(root)
        platforms = [f"--platform=manylinux{glibc}_{MACHINES[arch][0]}" for glibc in ("2014", "_2_28", "_2_34")]
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary=:all:", *platforms]
        pip += [f"--python-version={python}", f"--target={root}/opt/wheels", "-c", ROOT / "constraints.txt"]
        subprocess.run([*pip, *dependencies], check=True)
        # Bytecode fits any processor, and a guest would take over a minute to make it.
        compiling = ["-m", "compileall", "-q", "--invalidation-mode=unchecked-hash", "-x", "/tests?/", "-s", "/guest"]
        folders = [f"/guest/usr/lib/python{python}", "/guest/opt/wheels"]
        subprocess.run(["chroot", native, "/usr/bin/python3", *compiling, *folders], check=True)
        pack(root, into / "files.cpio")

    return cache.entry("guests", f"{name}-{cache.key(PACKAGES, dependencies, 'with bytecode')}", fill)


def extract(suite, folder, *options):
    subprocess.run(["mmdebstrap", "--quiet", "--variant=extract", *options, suite, folder], check=True)


def configure(root):
    """Do what the packages' own scripts would have done, had they been run."""
    (root / "etc/passwd").write_text("".join(f"{n}:x:{i}:{i}::/tmp:/bin/sh\n" for n, i in ACCOUNTS.items()))
    (root / "etc/group").write_text("".join(f"{n}:x:{i}:\n" for n, i in ACCOUNTS.items()))
    (root / "usr/bin/cc").symlink_to("gcc")
    (root / "usr/bin/pgdrill").write_text('#!/bin/sh\nexec python3 -m pgdrill "$@"\n')
    (root / "usr/bin/pgdrill").chmod(0o755)


def pack(folder, archive):
    script = 'set -o pipefail; find . -print0 | cpio --quiet --null --create --format=newc --owner=0:0 >>"$0"'
    subprocess.run(["bash", "-c", script, archive], cwd=folder, check=True)
