"""Folded stacks: `root;...;leaf WEIGHT`, one a line."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping

from pgdrill.stacks.profile import COUNTS, Profile, Stack, check_depth
from pgdrill.stacks.reading import BadLines, decode

_WEIGHT = re.compile(r"[0-9]{1,30}(\.[0-9]{0,30})?")


def split_line(line: str) -> tuple[str, float] | None:
    text = line.strip(" \t\r")
    at = max(text.rfind(" "), text.rfind("\t"))
    weight = _WEIGHT.fullmatch(text, at + 1)
    if at < 0 or not weight:
        return None
    return text[:at].rstrip(" \t"), float(weight[0]) if weight[1] else int(weight[0])


def read_folded(blocks: Iterable[bytes]) -> Profile:
    stacks: dict[Stack, float] = defaultdict(int)
    bad = BadLines()
    for block in blocks:
        for line in decode(block).split("\n"):
            if line.startswith("# ") or not line.strip():
                continue
            if parts := split_line(line):
                check_depth(parts[0].count(";") + 1)
                stacks[tuple(map(sys.intern, parts[0].split(";")))] += parts[1]
            elif not line.startswith("#"):
                bad.add(line)
    return Profile(dict(stacks), COUNTS, problems=bad.problems())


def write_folded(stacks: Mapping[Stack, float], drop: str = "") -> bytes:
    """Sorted bytewise. `drop` is a suffix to take off every frame that has it."""
    merged: dict[str, float] = defaultdict(int)
    for stack, weight in stacks.items():
        merged[";".join(stack).replace(f"{drop};", ";").removesuffix(drop)] += weight
    lines = (f"{text} {_plain(weight)}\n".encode(errors="surrogateescape") for text, weight in merged.items())
    return b"".join(sorted(lines))


def _plain(weight: float) -> str:
    return str(weight) if isinstance(weight, int) else f"{weight:.9f}".rstrip("0").rstrip(".")
