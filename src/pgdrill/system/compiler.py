"""Compile pgdrill's own small C programs on first use."""

import hashlib
import os
import tempfile
from pathlib import Path

from pgdrill.system.paths import cache_dir
from pgdrill.system.process import run


def compiled(source: Path, flags: list[str]) -> Path:
    """Return the cached result of compiling one file with these flags."""
    flags = ["-O2", "-std=c11", "-Wall", "-Wextra", *flags]
    digest = hashlib.sha256(source.read_bytes() + repr(flags).encode()).hexdigest()[:16]
    program = cache_dir() / f"{source.stem}-{digest}"
    if not program.exists():
        with tempfile.TemporaryDirectory(dir=cache_dir(writing=True), prefix=f".{source.stem}-") as folder:
            run([os.environ.get("CC", "cc"), source, "-o", Path(folder, source.stem), *flags], timeout=120)
            Path(folder, source.stem).replace(program)
    return program
