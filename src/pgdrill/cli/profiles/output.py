"""Where a verb's file goes."""

import sys
from pathlib import Path

from pgdrill.errors import UsageError


def refuse_overwriting(out: Path | None, *sources: str) -> None:
    if (
        out
        and out.exists()
        and any(source != "-" and Path(source).exists() and out.samefile(source) for source in sources)
    ):
        raise UsageError(f"{out} is the input, and would be overwritten")


def deliver(content: bytes, out: Path | None) -> None:
    if out is None:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    elif out.is_symlink() or (out.exists() and not out.is_file()):  # such as /dev/stdout, which must not be replaced
        out.write_bytes(content)
    else:
        from pgdrill.runs.files import write_file

        write_file(out, content)
