"""Read the stacks that bcc's profile, offcputime and stackcount print, a frame on each line and then a count."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from pgdrill.profiles.frames import is_kernel_entry, parse_location, unquoted
from pgdrill.profiles.profile import COUNTS, KERNEL, UNKNOWN, Profile, Stack, check_depth, check_size
from pgdrill.profiles.readers.text_input import BadLines, decode

_COUNT = re.compile(r"\d{1,15}")
_PROCESS = re.compile(r"-\s+(.*?) ?\(-?\d+\)|(.*) \[\d+\]")
_BANNER = re.compile(r"(Sampling|Tracing) .*(Ctrl-C|secs)")
_CHATTER = re.compile(rf"{_BANNER.pattern}|Detaching|WARNING: |\d\d:\d\d:\d\d$")
_FRAME = re.compile(r"(?:#\d+\s+)?(?:(?:0x)?(?P<address>[0-9a-f]{16}|(?=[a-f]*\d)[0-9a-f]{6,15})\s+)?(?P<rest>.*)")
_MODULE = re.compile(r"(?<=\S) \[([^\]]+)\]$")
_BETWEEN = "--"  # the kernel's stack and the user's


def is_bcc(lines: Sequence[bytes]) -> bool:
    """By the first lines that are not empty."""
    texts = [decode(line).strip().removeprefix("^C") for line in lines]
    counts = [place for place, text in enumerate(texts) if place and _COUNT.fullmatch(text)]
    named = any(_PROCESS.fullmatch(texts[place - 1]) for place in counts)
    indented = all(lines[place].startswith(b"    ") and not _COUNT.fullmatch(texts[place - 1]) for place in counts)
    return bool(counts) and (named or indented or any(map(_BANNER.match, texts)))


def read_bcc(blocks: Iterable[bytes]) -> Profile:
    stacks: dict[Stack, float] = defaultdict(int)
    bad, good, pending, labelled = BadLines(), 0, list[str](), True
    for block in blocks:
        for line in decode(block).removesuffix("\n").split("\n"):
            text = line.strip().removeprefix("^C")
            if pending and _COUNT.fullmatch(text):
                process = _PROCESS.fullmatch(pending[-1])
                label = [_label(process[1] or process[2] or UNKNOWN)] if process else []
                stacks[(*label, *_frames(pending[: -1 if process else None])) or (UNKNOWN,)] += int(text)
                good, pending, labelled = good + len(pending) + 1, [], labelled and bool(process)
            elif not text or _CHATTER.match(text):
                for lost in pending:
                    bad.add(lost)
                pending = []
            else:
                pending.append(text)
                check_depth(len(pending) - 2)
        check_size(len(stacks))
    for lost in pending:
        bad.add(lost)
    return Profile(dict(stacks), COUNTS, labelled=labelled, kernel_inferred=True, problems=bad.problems(good))


def _label(command: str) -> str:
    return unquoted(command).replace(" ", "_").replace(";", ":")


def _frames(lines: list[str]) -> list[str]:
    """The lines have the leaf first, and the kernel's frames before the user's."""
    names, in_kernel = [], 0
    for line in lines:
        found = _FRAME.fullmatch(line)
        assert found
        if line != _BETWEEN:
            module = _MODULE.search(text := unquoted(found["rest"]))
            frame = parse_location(text[: module.start()] if module else text)
            names.append(frame._replace(file=module[1] if module else frame.file).name().removesuffix(KERNEL))
        if line == _BETWEEN or int(found["address"] or "0", 16) >> 63 or is_kernel_entry(names[-1]):
            in_kernel = len(names)
    return [name + KERNEL * (place < in_kernel) for place, name in enumerate(names)][::-1]
