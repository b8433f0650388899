"""Source lines as frames. In a stack with lines, `@FILE:LINE` follows each function that has debug information."""

import os
import re

_LOCATION = re.compile(r"(.*):([1-9]\d*)(?: \(discriminator \d+\))?")
_IN_POSTGRESQL = re.compile(r".*/((?:src/(?:backend|include|common|port|timezone|pl)|contrib)/.*)")
_FRAME = re.compile(r"@(.+):(\d{1,9})")


def line_frame(location: str) -> str:
    """Return the frame for addr2line's `FILE:LINE`, or "" for no line or one in a system header or library."""
    if not (match := _LOCATION.fullmatch(location)):
        return ""
    path = os.path.normpath(match[1])
    if in_tree := _IN_POSTGRESQL.fullmatch(f"/{path}"):
        path = in_tree[1]
    elif not path.startswith("/") or path.startswith(("/usr/include/", "/usr/lib/")):
        return ""
    return f"@{path.replace(';', '_')}:{match[2]}"


def parse_line_frame(frame: str) -> tuple[str, int] | None:
    match = _FRAME.fullmatch(frame) if frame.startswith("@") else None
    return (match[1], int(match[2])) if match else None
