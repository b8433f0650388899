"""Compile the client on first use."""

import hashlib
import os
import shutil
import tempfile
from pathlib import Path

from pgdrill.errors import PgdrillError
from pgdrill.system.paths import cache_dir
from pgdrill.system.process import run

SOURCE = Path(__file__).with_name("client.c")


def client_program(fallback: Path | None = None) -> Path:
    """Return the compiled client. It links to the host's libpq, or else to that of the `fallback` bindir."""
    flags = ["-O2", "-std=c11", "-Wall", "-Wextra", *libpq_flags(fallback)]
    digest = hashlib.sha256(SOURCE.read_bytes() + repr(flags).encode()).hexdigest()[:16]
    program = cache_dir() / f"client-{digest}"
    if not program.exists():
        with tempfile.TemporaryDirectory(dir=cache_dir(writing=True), prefix=".client-") as folder:
            run([os.environ.get("CC", "cc"), SOURCE, "-o", Path(folder, "client"), *flags], timeout=120)
            Path(folder, "client").replace(program)
    return program


def libpq_flags(fallback: Path | None = None) -> list[str]:
    """Return the compiler flags for libpq. New dtags let LD_LIBRARY_PATH override the rpath with a build's libpq."""
    for pg_config in (shutil.which("pg_config"), shutil.which("pg_config", path=fallback) if fallback else None):
        if pg_config:
            answer = run([pg_config, "--includedir", "--libdir"], check=False)
            include, _, library = answer.stdout.strip().partition("\n")
            if library and Path(include, "libpq-fe.h").exists():
                return [f"-I{include}", f"-L{library}", f"-Wl,--enable-new-dtags,-rpath,{library}", "-lpq"]
    raise PgdrillError("the listening client needs libpq's headers: install libpq-dev (Fedora: libpq-devel)")
