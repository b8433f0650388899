"""One switch that starts and stops the counting in every probe at the same instant.

A probe that is given pgdrill's pid as its second parameter counts only between the first and the second time that
this process renames itself. Renaming has a tracepoint of its own, so the gate adds nothing to any hot path but a
look at a flag.
"""

from pathlib import Path


def toggle() -> None:
    """Rename this process to the name that it has. Call it from the main thread."""
    name = Path("/proc/self/comm")
    name.write_bytes(name.read_bytes().rstrip(b"\n"))
