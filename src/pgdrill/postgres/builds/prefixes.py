"""Existing installs: whether they can be used, and what they are."""

import mmap
import os
import re
import stat
from pathlib import Path

from pgdrill.errors import PgdrillError, UsageError
from pgdrill.postgres.builds.sandbox import run_confined
from pgdrill.postgres.versions import OLDEST_MAJOR
from pgdrill.profiles.symbols.binaries import open_binary
from pgdrill.runs.schema import BuildInfo
from pgdrill.system import process
from pgdrill.system.users import server_user

_BANNER = re.compile(rb"PostgreSQL \d[^\0]* on ([^-,\0]+)[^,\0]*, compiled by ([^\0]+), \d\d-bit\0")
_ASSERTION_TEXT = b"->allowInCritSection"  # from an Assert in mcxt.c; under Meson, pg_config does not show assertions
_TLS_FUNCTION = b"SSL_CTX_new"
_NO_EFFECT_ON_CODE = re.compile(r"-W(?!p,)|-I|-L|-isystem|-pipe|/|.*-prefix-map=")


def find_bindir(prefix: Path) -> Path:
    for bindir in (prefix / "bin", prefix):
        if (bindir / "postgres").is_file() and (bindir / "initdb").is_file():
            return bindir.resolve()
    hint = "; for PostgreSQL's source, use --source" if (prefix / "configure").exists() else ", nor any patch file"
    raise UsageError(f"{prefix} is not an install prefix: it has no bin/postgres and bin/initdb{hint}")


def packaged_installs() -> dict[int, Path]:
    """Return the bin folder of each major version that a Debian or RPM package has installed."""
    installs = {}
    for pattern in ("lib/postgresql/*/bin/initdb", "pgsql-*/bin/initdb"):
        for initdb in Path("/usr").glob(pattern):
            if (major := initdb.parents[1].name.removeprefix("pgsql-")).isdecimal():
                installs[int(major)] = initdb.parent
    return installs


def require_reachable(folder: Path, alternative: str) -> None:
    """Raise unless the server user can enter the folder."""
    user = server_user()
    if user and process.run(["test", "-x", folder], user=user, check=False).returncode:
        closed = [str(path) for path in (*reversed(folder.parents), folder) if not path.stat().st_mode & stat.S_IXOTH]
        raise PgdrillError(
            f"servers run as the user nobody, who cannot enter {folder}. "
            f"Run `chmod o+x {' '.join(closed) or folder}`, or {alternative}"
        )


def describe(bindir: Path, name: str, source: str) -> BuildInfo:
    banner = run_confined([bindir / "postgres", "--version"]).strip()
    version = re.search(r"\(PostgreSQL\) ((\d+)[\w.]*)", banner)
    if not version:
        raise PgdrillError(f"{bindir / 'postgres'} is not PostgreSQL: its version is '{banner}'")
    if int(version[2]) < OLDEST_MAJOR:
        raise PgdrillError(f"{name} is PostgreSQL {version[1]}; pgdrill needs {OLDEST_MAJOR} or later")
    info = BuildInfo(name=name, version=version[1], major=int(version[2]), source=source)
    if os.access(bindir / "pg_config", os.X_OK):
        flags = run_confined([bindir / "pg_config", "--cflags"]).split()
        info.flags = " ".join(flag for flag in flags if not _NO_EFFECT_ON_CODE.match(flag))
    with (bindir / "postgres").open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
        if built := _BANNER.search(image):  # A wrapper script has no banner.
            info.arch, info.compiler = (words.decode(errors="replace") for words in built.groups())
            info.assertions = image.find(_ASSERTION_TEXT) >= 0
            info.tls = image.find(_TLS_FUNCTION) >= 0
    info.build_id = open_binary(str(bindir / "postgres"), Path("/")).build_id
    return info
