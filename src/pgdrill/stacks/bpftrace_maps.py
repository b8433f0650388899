"""Read the maps that bpftrace prints, as text or JSON, where a key holds a stack."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from pgdrill.stacks.frames import parse_frame, parse_location
from pgdrill.stacks.profile import COUNTS, KERNEL, BadProfile, Profile, Stack, check_depth
from pgdrill.stacks.reading import BadLines, choose_event, decode

_OPENING = re.compile(r"(@\w*)\[")
_CLOSING = re.compile(r"\]: *(\d{1,30})$")
_CHATTER = re.compile(r"Attach(ing|ed) \d+ probe|@\w*: |#|\^C$")
_PERF_STYLE = re.compile(r"[0-9a-f]+ \S")
_KERNEL_ROOT = re.compile(r"entry_SYS|asm_|ret_from_fork|el[01]t?h?_|secondary_startup|common_startup|0xffff")


def is_bpftrace_line(line: bytes) -> bool:
    return bool(re.match(rb'(\^C)?@\w*\[|\{"type": ?"', line))


def read_bpftrace(blocks: Iterable[bytes], event: str | None = None) -> Profile:
    bad = BadLines()
    maps: dict[str, dict[Stack, float]] = defaultdict(lambda: defaultdict(int))
    with_stacks = set()
    for name, key, value in _entries(blocks, bad):
        maps[name][_stack(key)] += value
        if "\n" in key:
            with_stacks.add(name)
    if not with_stacks:
        raise BadProfile("is bpftrace output, but none of its maps has a whole stack as a key")
    chosen, others = choose_event([name for name in maps if name in with_stacks], event, "map")
    return Profile(dict(maps[chosen]), COUNTS, kernel_inferred=True, problems=[*others, *bad.problems()])


def _entries(blocks: Iterable[bytes], bad: BadLines) -> Iterator[tuple[str, str, int]]:
    """Each map's name, key and value."""
    name, key = "", list[str]()
    for block in blocks:
        for line in decode(block).removesuffix("\n").split("\n"):
            line = line.rstrip().removeprefix("^C")
            if opening := _OPENING.match(line):
                for lost in key:
                    bad.add(lost or f"{name}[")
                name, key, line = opening[1], [], line[opening.end() :]
            elif not key:
                if line.startswith("{"):
                    yield from _json_entries(line, bad)
                elif line and not _CHATTER.match(line):
                    bad.add(line)
                continue
            if closing := _CLOSING.search(line):
                yield name, "\n".join([*key, line[: closing.start()]]), int(closing[1])
                key = []
            else:
                key.append(line)
                check_depth(len(key) - 2)
    for lost in key:
        bad.add(lost or f"{name}[")


def _json_entries(line: str, bad: BadLines) -> list[tuple[str, str, int]]:
    try:
        message = json.loads(line)
        maps = message["data"].items() if message["type"] == "map" else []
    except (ValueError, KeyError, AttributeError, RecursionError):
        bad.add(line)
        return []
    entries = [(name, *entry) for name, values in maps if isinstance(values, dict) for entry in values.items()]
    return [(name, key, value) for name, key, value in entries if isinstance(value, int) and value >= 0]


def _stack(key: str) -> Stack:
    """The key's other parts, such as comm, come first; then the user stack; then the kernel's."""
    labels: list[str] = []
    chains: list[list[str]] = [[]]
    for number, line in enumerate(key.split("\n")):
        if number and line.strip() and not line.startswith(","):
            chains[-1].append(_name(line.strip()))
        elif line.strip():
            labels += [part.strip().replace(" ", "_").replace(";", ":") for part in line.split(",") if part.strip()]
            chains.append([])
    frames: list[str] = []
    for chain in sorted(filter(None, reversed(chains)), key=_in_kernel):
        suffix = KERNEL if _in_kernel(chain) else ""
        frames += [name + suffix for name in reversed(chain)]
    check_depth(len(frames))
    return (*labels, *frames) or ("[unknown]",)


def _name(text: str) -> str:
    text = re.sub(r"(?<=\d)@\S+:\d+$", "", text.removeprefix("[inlined] "))  # newer versions add the source line
    frame = (parse_frame(text) if _PERF_STYLE.match(text) else None) or parse_location(text)
    return frame.name().removesuffix(KERNEL)


def _in_kernel(chain: list[str]) -> bool:
    """bpftrace does not say which stack is the kernel's, but that one starts at an entry point."""
    return bool(_KERNEL_ROOT.match(chain[-1]))
