"""Find the system packages that a run lacks, and install them once the user agrees."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pgdrill.capture.prerequisites import bcc_tool, version_in
from pgdrill.errors import PgdrillError
from pgdrill.instruments.host.machine import os_release
from pgdrill.postgres.builds.recipe import BuildOptions
from pgdrill.system.flamegraph import find_flamegraph
from pgdrill.system.process import run
from pgdrill.system.progress import say, warn

# Recommended packages stay out, since they can pull in a server. needrestart would restart the host's own.
_INSTALL = ("apt-get", "install", "--yes", "--no-install-recommends", "--no-remove")
_UNATTENDED = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}


@dataclass(frozen=True)
class Need:
    what: str
    packages: str  # Debian's names, with spaces between. None may pull in a PostgreSQL server, which would be started.
    present: Callable[[], object]
    essential: bool = False  # Without anything else a run goes on, and says what it could not measure.


def client_needs() -> list[Need]:
    compiler = Need("a C compiler", "gcc libc6-dev", _has_compiler, essential=True)
    return [compiler, Need("libpq's headers", "libpq-dev", _has_libpq, essential=True)]


def build_needs() -> list[Need]:
    programs = ("make", "bison", "flex", "perl", "patch", "bzip2")
    return [Need(name, name, partial(shutil.which, name), essential=True) for name in programs]


def option_needs(options: BuildOptions) -> list[Need]:
    """Return what `--with` and `--meson` need."""
    needs = [
        Need(library.header, library.package, partial(_has_header, library.header), essential=True)
        for library in options.libraries
        if not options.configure  # Those arguments may say where the library is.
    ]
    if options.meson:
        needs.append(Need("Meson", "meson ninja-build", lambda: all(map(shutil.which, ("meson", "ninja"))), True))
    return needs


def tracing_needs() -> list[Need]:
    perf_is_per_kernel = "ubuntu" in _distribution_ids() and version_in(os_release().get("VERSION_ID", "")) < (25, 10)
    perf = f"linux-tools-common linux-tools-{platform.release()}" if perf_is_per_kernel else "linux-perf"
    return [
        Need("perf", f"{perf} libc6-dbg", _has_perf),
        Need("addr2line", "binutils", partial(shutil.which, "addr2line")),
        Need("flamegraph.pl", "libdevel-nytprof-perl", find_flamegraph),
        Need("bpftrace", "bpftrace", partial(shutil.which, "bpftrace")),
        Need("bcc's tools", "libbpf-tools", partial(bcc_tool, "syscount")),
    ]


def ensure_packages(*, compiling: BuildOptions | None, tools: Container[str], yes: bool) -> None:
    """Install what `collect` lacks. Raise if something essential stays missing, and warn of the rest."""
    tracing = [need for need in tracing_needs() if need.what in tools]
    building = [*build_needs(), *option_needs(compiling)] if compiling else []
    install_missing([*client_needs(), *building, *tracing], yes=yes)


def all_needs(*, tracing_only: bool) -> list[Need]:
    return tracing_needs() if tracing_only else client_needs() + build_needs() + tracing_needs()


def install_missing(needs: Sequence[Need], *, yes: bool) -> list[Need]:
    """Offer to install what is missing. Return what is still missing, none of it essential."""
    if not (missing := missing_needs(needs)):
        return []
    say(f"Missing: {_names(missing)}.")
    obstacle = _obstacle(missing, yes)
    if obstacle is None:
        _install(missing)
        missing = missing_needs(missing)
        obstacle = f"`apt-get install {_packages(missing)}` did not provide it"
    if essential := [need for need in missing if need.essential]:
        raise PgdrillError(f"cannot go on without {_names(essential)}: {obstacle}")
    if missing:
        warn(f"going on without {_names(missing)}: {obstacle}")
    return missing


def how_to_install(needs: Sequence[Need]) -> str:
    if _can_install():
        return f"run `sudo apt-get install --no-install-recommends {_packages(needs)}`"
    return f"install this distribution's packages for {_names(needs)} (on Debian: {_packages(needs)})"


def _obstacle(missing: Sequence[Need], yes: bool) -> str | None:
    """Return why the packages may not be installed and what the user can do instead, or None to go ahead."""
    by_hand = how_to_install(missing)
    if not _can_install():
        return f"pgdrill installs only on Debian and its relatives; {by_hand}"
    if os.geteuid() != 0:
        return f"installing needs root; {by_hand}"
    if yes:
        return None
    if not sys.stdin.isatty():
        return f"there is no terminal to ask on; add --yes, or {by_hand}"
    print(f"Install {_packages(missing)}? [y/N] ", end="", file=sys.stderr, flush=True)
    return None if sys.stdin.readline().strip().lower() in ("y", "yes") else f"nothing was installed; {by_hand}"


def _install(missing: Sequence[Need]) -> None:
    say(f"Installing {_packages(missing)}")
    _apt(["apt-get", "update"])  # one dead source fails this, though the others may have all that is wanted
    if not _apt([*_INSTALL, *_packages(missing).split()]):
        for need in missing:  # a tracer that this release lacks must not keep the rest out
            _apt([*_INSTALL, *need.packages.split()])


def _apt(argv: Sequence[str]) -> bool:
    """Run apt-get. `spawn` would kill it when pgdrill stops, and a killed dpkg leaves the host half-configured."""
    return subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=2, env=os.environ | _UNATTENDED).wait() == 0


def missing_needs(needs: Sequence[Need]) -> list[Need]:
    return [need for need in needs if not need.present()]


def _names(needs: Sequence[Need]) -> str:
    return ", ".join(need.what for need in needs)


def _packages(needs: Sequence[Need]) -> str:
    return " ".join(need.packages for need in needs)


def _distribution_ids() -> list[str]:
    release = os_release()
    return [release.get("ID", ""), *release.get("ID_LIKE", "").split()]


def _can_install() -> bool:
    return bool({"debian", "ubuntu"}.intersection(_distribution_ids()) and shutil.which("apt-get"))


def _has_compiler() -> bool:
    return bool(os.environ.get("CC") or (shutil.which("cc") and Path("/usr/include/stdio.h").exists()))


def _has_header(name: str) -> bool:
    listed = os.pathsep.join(os.environ.get(variable, "") for variable in ("CPATH", "C_INCLUDE_PATH"))
    folders = ["/usr/include", "/usr/local/include", *filter(None, listed.split(os.pathsep))]
    return any(Path(folder, name).exists() for folder in folders)


def _has_libpq() -> bool:
    """pg_config alone proves nothing: Debian's is a wrapper that can be there without the headers."""
    if any(Path(folder, "libpq-fe.h").exists() for folder in ("/usr/include/postgresql", "/usr/include")):
        return True
    folder = run(["pg_config", "--includedir"], check=False).stdout.strip() if shutil.which("pg_config") else ""
    return bool(folder) and Path(folder, "libpq-fe.h").exists()


def _has_perf() -> bool:
    """Ubuntu's perf is a wrapper, which fails when no package matches the running kernel."""
    return bool(shutil.which("perf")) and run(["perf", "--version"], check=False).returncode == 0
