"""Compile the client on first use."""

import shutil
from pathlib import Path

from pgdrill.errors import PgdrillError
from pgdrill.system.compiler import compiled
from pgdrill.system.process import run

SOURCE = Path(__file__).with_name("client.c")


def client_program(fallback: Path | None = None) -> Path:
    """Return the compiled client. It links to the host's libpq, or else to that of the `fallback` bindir."""
    return compiled(SOURCE, libpq_flags(fallback))


def libpq_flags(fallback: Path | None = None) -> list[str]:
    """Return the compiler flags for libpq. New dtags let LD_LIBRARY_PATH override the rpath with a build's libpq."""
    for pg_config in (shutil.which("pg_config"), shutil.which("pg_config", path=fallback) if fallback else None):
        if pg_config:
            answer = run([pg_config, "--includedir", "--libdir"], check=False)
            include, _, library = answer.stdout.strip().partition("\n")
            if library and Path(include, "libpq-fe.h").exists():
                return [f"-I{include}", f"-L{library}", f"-Wl,--enable-new-dtags,-rpath,{library}", "-lpq"]
    raise PgdrillError("the listening client needs libpq's headers: install libpq-dev (Fedora: libpq-devel)")
