"""Read the maps that bpftrace prints, as text or JSON, where a key holds a stack."""

import functools
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from pgdrill.profiles.frames import as_label, is_kernel_entry, parse_frame, parse_location
from pgdrill.profiles.profile import COUNTS, KERNEL, UNKNOWN, BadProfile, Profile, Stack, check_depth, check_size
from pgdrill.profiles.readers.text_input import BadLines, choose_event, decode

_OPENING = re.compile(r"(@\w*)\[")
_CLOSING = re.compile(r"\]: *(\d{1,30})$")
_STATUS_LINE = re.compile(r"Attach(ing|ed) \d+ probe|@\w*: |#|\^C$")
_PERF_STYLE = re.compile(r"[0-9a-f]+ \S")
# JSON from newer versions has no spaces, so only its usual length tells where an address ends.
_SQUEEZED_USER = re.compile(
    r"((?:[5-7]|aaaa|ffff)[0-9a-f]{8,11}(?<=^.{12})|[1-3][0-9a-f]{6}|[4-9][0-9a-f]{5})(\S+?)(\((?:[/\[].*|inlined)\))"
)
_SQUEEZED_KERNEL = re.compile(r"(ffff[0-9a-f]{12})(\S+)")
_SOURCE = re.compile(r"@\S*[./]\S*:\d+(?::\d+)?$")
_IN_KERNEL = re.compile(
    r"__(?:x64|arm64|do|se)_sys_|do_syscall_|(?:__)?schedule$|ksys_|vfs_|_raw_spin_|handle_mm_fault"
)
_IN_USER = re.compile(r"(?:main|_start|start_thread)$|__libc_|__GI_")

_Chain = tuple[str, ...]  # function names, leaf first


def is_bpftrace_line(line: bytes) -> bool:
    return bool(re.match(rb'(\^C)?@\w*\[|\{"type": ?"', line))


def read_bpftrace(blocks: Iterable[bytes], event: str | None = None) -> Profile:
    bad = BadLines()
    maps: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(int))
    with_stacks, good = set(), 0
    for name, key, value in _entries(blocks, bad):
        maps[name][key] += value
        check_size(len(maps[name]))
        good += key.count("\n") + 1
        if "\n" in key:
            with_stacks.add(name)
    if not with_stacks:
        raise BadProfile("is bpftrace output, but none of its maps has a whole stack as a key")
    map_name, problems = choose_event([name for name in maps if name in with_stacks], event, "map")
    return Profile(_stacks(maps[map_name]), COUNTS, kernel_inferred=True, problems=[*problems, *bad.problems(good)])


def _entries(blocks: Iterable[bytes], bad: BadLines) -> Iterator[tuple[str, str, int]]:
    """Yield the map's name, the key and the value of each entry."""
    name, key = "", list[str]()
    for block in blocks:
        for line in decode(block).removesuffix("\n").split("\n"):
            line = line.rstrip().removeprefix("^C")
            if opening := _OPENING.match(line):
                bad.add_all(lost or f"{name}[" for lost in key)
                name, key, line = opening[1], [], line[opening.end() :]
            elif not key:
                if line.startswith("{"):
                    yield from _json_entries(line, bad)
                elif line and not _STATUS_LINE.match(line):
                    bad.add(line)
                continue
            if closing := _CLOSING.search(line):
                yield name, "\n".join([*key, line[: closing.start()]]), int(closing[1])
                key = []
            else:
                key.append(line)
                check_depth(len(key) - 2)
    bad.add_all(lost or f"{name}[" for lost in key)


def _json_entries(line: str, bad: BadLines) -> list[tuple[str, str, int]]:
    try:
        message = json.loads(line)
        maps = message["data"].items() if message["type"] == "map" else []
    except (ValueError, KeyError, AttributeError, RecursionError):
        bad.add(line)
        return []
    entries = [(name, *entry) for name, values in maps if isinstance(values, dict) for entry in values.items()]
    return [(name, key, value) for name, key, value in entries if isinstance(value, int) and value >= 0]


def _stacks(values: dict[str, float]) -> dict[Stack, float]:
    """Turn keys into stacks: first the key's other parts, such as comm, then the user stack, then the kernel's.

    bpftrace does not say which stack is the kernel's. It has the same place in every key, so all keys have a vote.
    """
    parsed = [(*_split_key(key), value) for key, value in values.items()]
    votes: defaultdict[int, int] = defaultdict(int)
    for _, chains, _ in parsed:
        for position, chain in chains.items():
            votes[position] += _kernel_score(chain)
    stacks: dict[Stack, float] = defaultdict(int)
    for labels, chains, value in parsed:
        frames = []
        for position in sorted(chains, key=lambda position: (votes[position] > 0, votes[position] == 0, -position)):
            suffix = KERNEL if votes[position] > 0 else ""
            frames += [name.removesuffix(KERNEL) + suffix for name in reversed(chains[position])]
        check_depth(len(frames))
        stacks[(*labels, *frames) or (UNKNOWN,)] += value
    return dict(stacks)


def _split_key(key: str) -> tuple[list[str], dict[int, _Chain]]:
    """Return a key's labels, and its stacks by their position among the comma-separated parts."""
    labels: list[str] = []
    chains: defaultdict[int, list[str]] = defaultdict(list)
    position = 0
    for number, line in enumerate(key.split("\n")):
        if number and line.strip() and not line.startswith(","):
            chains[position].append(_name(line.strip()))
        else:
            labels += [as_label(part.strip()) for part in line.split(",") if part.strip()]
            position += line.count(",")
    return labels, {position: tuple(chain) for position, chain in chains.items()}


@functools.lru_cache(maxsize=1 << 16)
def _name(text: str) -> str:
    text = _SOURCE.sub("", text.removeprefix("[inlined]").lstrip())
    if " " not in text and (squeezed := _SQUEEZED_USER.fullmatch(text) or _SQUEEZED_KERNEL.fullmatch(text)):
        text = " ".join(squeezed.groups())
    frame = parse_frame(text) if _PERF_STYLE.match(text) else None
    return (frame or parse_location(text)).name()


def _kernel_score(chain: _Chain) -> int:
    """Return a vote: positive if the chain looks like the kernel's, negative if it looks like a program's."""
    if chain[-1].endswith(KERNEL) or is_kernel_entry(chain[-1]):
        return 2
    score = 1 if any(map(_IN_KERNEL.match, chain)) else 0
    return score - 2 if any(map(_IN_USER.match, chain)) else score
