"""Read what `perf script report flamegraph` writes: a call tree as JSON, alone or in the script of a page.

A node has a name `n`, a kind `l`, the number of samples that end in it `v`, and its callees `c`.
"""

import json
import json.scanner
import re
import sys
from collections.abc import Iterator
from typing import Any

from pgdrill.profiles.frames import as_label, function_name, on_one_line
from pgdrill.profiles.profile import KERNEL, MAX_DEPTH, SAMPLES, UNKNOWN, BadProfile, Profile, check_depth
from pgdrill.profiles.readers.nested_calls import Call, stacks_of

_TREE_IN_PAGE = re.compile(r'stacks\s*=\s*\[\s*(?=\{\s*"[nlvc]")|(?=\{"n": "(?:all|root)", "l":)')
_PID = re.compile(r" \(-?\d+\)$")
# The page carries perf's header. A hybrid CPU has one event twice, as cpu_core/cycles/ and cpu_atom/cycles/.
_EVENT = re.compile(r"# event : name = (?:cpu_\w+/)?(?!dummy|cpu_\w+/)([^,\\]+)")
_NOT_TEXT = re.compile("[\ud800-\udc7f\udd00-\udfff]")  # JSON can spell halves of characters, which stand for no byte
_MAX_SAMPLES = 1 << 63
_MAX_NODES = 3_000_000
_MARKS_PER_NODE = 6  # a brace, a bracket and four commas
_NESTED_CALLS_PER_FRAME = 4  # The decoder makes two calls for a node, and two for its list of callees.


def has_perf_tree(page: str) -> bool:
    return bool(_TREE_IN_PAGE.search(page))


def read_perf_page(page: str) -> Profile:
    start = _TREE_IN_PAGE.search(page)
    assert start
    profile, _ = _read_tree(page, start.end())
    events = list(dict.fromkeys(_EVENT.findall(page)))
    if len(events) > 1 and "Focused event: " not in page:
        mixed = f"is perf's flame graph page, which adds up the samples of different events ({', '.join(events)})"
        raise BadProfile(f"{mixed}: give perf.data, or `perf script` text")
    return profile


def read_perf_json(text: str) -> Profile:
    profile, end = _read_tree(text, text.index("{"))
    if text[end:].strip() not in ("", "]"):
        raise BadProfile("has more text after the JSON of perf's flame graph: give one profile at a time")
    return profile


def _read_tree(text: str, start: int) -> tuple[Profile, int]:
    """Return the profile whose JSON begins at `start`, and the position at which that ends."""
    if sum(text.count(mark, start) for mark in "{[,") > _MARKS_PER_NODE * _MAX_NODES:
        raise BadProfile(f"has more JSON values than a flame graph at the limit of {_MAX_NODES:,} calls")
    try:
        root, end = _decode(text, start)
    except ValueError as error:
        raise BadProfile(f"is perf's flame graph, but its JSON is damaged or cut short: {error}") from None
    stacks = stacks_of(list(_calls(root)))
    return Profile(stacks, SAMPLES, round(sum(stacks.values())), labelled=True, kernel_inferred=True), end


def _decode(text: str, start: int) -> tuple[Any, int]:
    try:
        return json.JSONDecoder().raw_decode(text, start)
    except RecursionError:
        return _decode_deep(text, start)


def _decode_deep(text: str, start: int) -> tuple[Any, int]:
    """Decode with json's slower scanner in Python. It needs no C stack, so it can safely go as deep as the limit."""
    decoder: Any = json.JSONDecoder()
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    usual_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(usual_limit + _NESTED_CALLS_PER_FRAME * MAX_DEPTH)
    try:
        decoded: tuple[Any, int] = decoder.raw_decode(text, start)
    except RecursionError:
        check_depth(MAX_DEPTH + 1)
    finally:
        sys.setrecursionlimit(usual_limit)
    return decoded


def _calls(root: object) -> Iterator[Call]:
    _, _, own, commands = _fields(root)
    yield Call(0, UNKNOWN, own)
    pending = [(0, node, False) for node in commands]
    while pending:
        depth, node, in_kernel = pending.pop()
        name, marked, own, callees = _fields(node)
        if depth == 0:
            yield Call(depth, as_label(_PID.sub("", name)), own)
        else:
            yield Call(depth, function_name(name) + (KERNEL if in_kernel or marked else ""), own)
            # perf does not mark a module's functions. It merges unknown callees by name, so their mark tells nothing.
            in_kernel = in_kernel or (marked and name != UNKNOWN)
        pending += [(depth + 1, callee, in_kernel) for callee in callees]


def _fields(node: object) -> tuple[str, bool, int, list[object]]:
    """Return a node's name, whether it is marked as the kernel's, its own samples and its callees."""
    if isinstance(node, dict) and "n" in node:
        name, callees = node["n"] or UNKNOWN, node.get("c", [])
        own = node.get("v", 0 if callees else None)
        own = int(own) if isinstance(own, float) and own.is_integer() else own
        if isinstance(name, str) and type(own) is int and 0 <= own < _MAX_SAMPLES and isinstance(callees, list):
            return on_one_line(_NOT_TEXT.sub("\ufffd", name)), node.get("l") == "kernel", own, callees
    raise BadProfile('is not perf\'s flame graph: each node needs a name "n", a count "v" and a list of callees "c"')
