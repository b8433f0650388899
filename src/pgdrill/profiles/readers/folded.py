"""Folded stacks: `root;...;leaf WEIGHT`, one a line."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from pgdrill.profiles.frames import unquoted
from pgdrill.profiles.profile import COUNTS, Profile, Stack, check_depth, check_size
from pgdrill.profiles.readers.text_input import BadLines, decode

_WEIGHT = re.compile(r"[0-9]{1,30}(\.[0-9]{0,30})?")


def split_line(line: str) -> tuple[str, float] | None:
    text = line.strip(" \t\r")
    gap = max(text.rfind(" "), text.rfind("\t"))
    weight = _WEIGHT.fullmatch(text, gap + 1)
    if gap < 0 or not weight:
        return None
    return text[:gap].rstrip(" \t"), float(weight[0]) if weight[1] else int(weight[0])


def read_folded(blocks: Iterable[bytes]) -> Profile:
    stacks: dict[Stack, float] = defaultdict(int)
    bad, good = BadLines(), 0
    for block in blocks:
        for line, times in Counter(decode(block).split("\n")).items():
            if line.startswith("# ") or not line.strip():
                continue
            if parts := split_line(line):
                check_depth(parts[0].count(";") + 1)
                stacks[_frames(parts[0])] += parts[1] * times
                good += times
            elif not line.startswith("#"):
                bad.add(line, times)
        check_size(len(stacks))
    return Profile(dict(stacks), COUNTS, problems=bad.problems(good))


def _frames(text: str) -> Stack:
    names = text.split(";")
    return tuple(map(sys.intern, without_bcc_marks(names) if ";-" in text or "b'" in text else names))


def without_bcc_marks(names: Iterable[str]) -> Stack:
    """Drop the dash that bcc puts between the user's frames and the kernel's, and the quotes around its names."""
    return tuple(unquoted(name) for index, name in enumerate(names) if not (index and name in ("-", "--")))


def write_folded(stacks: Mapping[Stack, float], drop: str = "") -> bytes:
    """Return the stacks as lines, sorted bytewise. `drop` is a suffix to take off every frame that has it."""
    merged: dict[str, float] = defaultdict(int)
    for stack, weight in stacks.items():
        merged[";".join(stack).replace(f"{drop};", ";").removesuffix(drop)] += weight
    lines = (f"{text} {_format_weight(weight)}\n".encode(errors="surrogateescape") for text, weight in merged.items())
    return b"".join(sorted(lines))


def _format_weight(weight: float) -> str:
    return str(weight) if isinstance(weight, int) else f"{weight:.9f}".rstrip("0").rstrip(".")
