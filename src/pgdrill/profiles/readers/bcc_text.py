"""Read the stacks that bcc's profile, offcputime and stackcount print, a frame on each line and then a count."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from pgdrill.profiles.frames import as_label, is_kernel_entry, parse_location, unquoted
from pgdrill.profiles.profile import COUNTS, KERNEL, UNKNOWN, Profile, Stack, check_depth, check_size
from pgdrill.profiles.readers.text_input import BadLines, decode

_COUNT = re.compile(r"\d{1,15}")
_PROCESS = re.compile(r"-\s+(.*?) ?\(-?\d+\)|(.*) \[\d+\]")
_BANNER = re.compile(r"(Sampling|Tracing) .*(Ctrl-C|secs)")
_STATUS_LINE = re.compile(rf"{_BANNER.pattern}|Detaching|WARNING: |\d\d:\d\d:\d\d$")
_FRAME = re.compile(r"(?:#\d+\s+)?(?:(?:0x)?(?P<address>[0-9a-f]{16}|(?=[a-f]*\d)[0-9a-f]{6,15})\s+)?(?P<rest>.*)")
_MODULE = re.compile(r"(?<=\S) \[([^\]]+)\]$")
_SEPARATOR = "--"  # between the kernel's stack and the user's


def is_bcc(lines: Sequence[bytes]) -> bool:
    """Tell whether a file is bcc's output, from its first lines that are not empty."""
    texts = [decode(line).strip().removeprefix("^C") for line in lines]
    counts = [index for index, text in enumerate(texts) if index and _COUNT.fullmatch(text)]
    named = any(_PROCESS.fullmatch(texts[index - 1]) for index in counts)
    indented = all(lines[index].startswith(b"    ") and not _COUNT.fullmatch(texts[index - 1]) for index in counts)
    return bool(counts) and (named or indented or any(map(_BANNER.match, texts)))


def read_bcc(blocks: Iterable[bytes]) -> Profile:
    stacks: dict[Stack, float] = defaultdict(int)
    bad, good, pending, labelled = BadLines(), 0, list[str](), True
    for block in blocks:
        for line in decode(block).removesuffix("\n").split("\n"):
            text = line.strip().removeprefix("^C")
            if pending and _COUNT.fullmatch(text):
                process = _PROCESS.fullmatch(pending[-1])
                if process:
                    stack = (as_label(unquoted(process[1] or process[2] or UNKNOWN)), *_frames(pending[:-1]))
                else:
                    stack = _frames(pending) or (UNKNOWN,)
                stacks[stack] += int(text)
                good, pending, labelled = good + len(pending) + 1, [], labelled and bool(process)
            elif not text or _STATUS_LINE.match(text):
                bad.add_all(pending)
                pending = []
            else:
                pending.append(text)
                check_depth(len(pending) - 2)
        check_size(len(stacks))
    bad.add_all(pending)
    return Profile(dict(stacks), COUNTS, labelled=labelled, kernel_inferred=True, problems=bad.problems(good))


def _frames(lines: list[str]) -> Stack:
    """Return the stack, root first. The lines have the leaf first, and the kernel's frames before the user's."""
    names, kernel_frames = [], 0
    for line in lines:
        match = _FRAME.fullmatch(line)
        assert match
        if line != _SEPARATOR:
            text = unquoted(match["rest"])
            module = _MODULE.search(text)
            frame = parse_location(text[: module.start()] if module else text)
            names.append(frame._replace(file=module[1] if module else frame.file).name().removesuffix(KERNEL))
        if line == _SEPARATOR or int(match["address"] or "0", 16) >> 63 or is_kernel_entry(names[-1]):
            kernel_frames = len(names)
    return tuple(name + KERNEL if index < kernel_frames else name for index, name in enumerate(names))[::-1]
