"""Source lines as frames. In a stack with lines, `@FILE:LINE` follows each function that has debug information."""

import os
import re

_PLACE = re.compile(r"(.*):([1-9]\d*)(?: \(discriminator \d+\))?")
_IN_POSTGRESQL = re.compile(r".*/((?:src/(?:backend|include|common|port|timezone|pl)|contrib)/.*)")
_FRAME = re.compile(r"@(.+):(\d{1,9})")


def line_frame(place: str) -> str:
    """From what addr2line prints. Empty for no line, and for the system's headers and libraries."""
    if not (found := _PLACE.fullmatch(place)):
        return ""
    path = os.path.normpath(found[1])
    if within := _IN_POSTGRESQL.fullmatch(f"/{path}"):
        path = within[1]
    elif not path.startswith("/") or path.startswith(("/usr/include/", "/usr/lib/")):
        return ""
    return f"@{path.replace(';', '_')}:{found[2]}"


def place_of(frame: str) -> tuple[str, int] | None:
    found = _FRAME.fullmatch(frame) if frame.startswith("@") else None
    return (found[1], int(found[2])) if found else None
