"""Find each frame's caller: the frame in the row before it that spans it.

Positions are rounded, so a very narrow frame on the edge between two others may lie in either. Their weights or the
order of their callees often rule one out. If not, the frame is left out, and its weight stays with its real caller.
"""

import bisect
import itertools
from collections.abc import Iterator

from pgdrill.profiles.profile import BadProfile
from pgdrill.profiles.readers.svg.frames import Frame, Graph

_MAX_CANDIDATES = 32  # A frame with more possible callers than this is left out without a try.


def link_frames(graph: Graph) -> list[Frame]:
    """Fill in each frame's callees, from left to right. Return the frames whose caller cannot be told."""
    # flamegraph.pl rounds both edges, which keeps a callee within its caller. inferno rounds the width instead.
    candidates = dict(_candidates(graph, slack=0))
    if not all(candidates.values()):
        candidates = dict(_candidates(graph, slack=graph.resolution))
    doubtful = {}
    for frame, callers in candidates.items():
        if not callers:
            raise BadProfile(f"is a flame graph in which {frame.tooltip.name[:60]} has no caller: it was edited")
        if len(callers) == 1:
            callers[0].callees.append(frame)
        else:
            doubtful[frame] = callers
    return _settle(graph, doubtful) if doubtful else []


def is_sorted(graph: Graph) -> bool:
    """Tell whether callees stand in the order of their names. In a flame chart they are in the order of time."""
    pairs = [pair for frame in graph.frames for pair in itertools.pairwise(frame.callees)]
    return not any(first.left < second.left and _sorts_before(second, first) for first, second in pairs)


def _candidates(graph: Graph, slack: int) -> Iterator[tuple[Frame, list[Frame]]]:
    for callers, row in itertools.pairwise(graph.rows):
        if any(first.right > second.left + slack for first, second in itertools.pairwise(callers)) and slack:
            raise BadProfile("is a flame graph whose frames overlap: it was edited")
        lefts = [caller.left for caller in callers]
        reaches = list(itertools.accumulate((caller.right for caller in callers), max))
        for frame in row:
            start = bisect.bisect_left(reaches, frame.right - slack)
            end = bisect.bisect_right(lefts, frame.left + slack)
            yield frame, callers[start : min(end, start + _MAX_CANDIDATES + 1)]


def _settle(graph: Graph, doubtful: dict[Frame, list[Frame]]) -> list[Frame]:
    """Give a frame to the only caller that can have it, until no more can be placed. Return the rest."""
    room = {frame: frame.tooltip.weight - sum(call.tooltip.weight for call in frame.callees) for frame in graph.frames}
    weights_are_exact = min(room.values()) >= 0
    names_are_sorted = is_sorted(graph)

    def can_call(caller: Frame, frame: Frame) -> bool:
        has_room = not weights_are_exact or frame.tooltip.weight <= room[caller]
        return has_room and (not names_are_sorted or _keeps_order(caller, frame))

    for _ in range(_MAX_CANDIDATES):
        before = len(doubtful)
        for frame, callers in list(doubtful.items()):
            possible = [caller for caller in callers if can_call(caller, frame)] if _is_whole(callers) else []
            if len(possible) == 1:
                bisect.insort(possible[0].callees, frame, key=_middle)
                room[possible[0]] -= frame.tooltip.weight
                del doubtful[frame]
        if len(doubtful) == before:
            break
    return list(doubtful)


def _is_whole(callers: list[Frame]) -> bool:
    return len(callers) <= _MAX_CANDIDATES


def _middle(frame: Frame) -> int:
    return frame.left + frame.right


def _keeps_order(caller: Frame, frame: Frame) -> bool:
    """Tell whether a frame's name fits between those of the callees that would be its neighbours."""
    callees = caller.callees
    before = bisect.bisect_left(callees, _middle(frame), key=_middle)
    after = bisect.bisect_right(callees, _middle(frame), key=_middle)
    if before and _sorts_before(frame, callees[before - 1]):
        return False
    return after == len(callees) or not _sorts_before(callees[after], frame)


def _sorts_before(first: Frame, second: Frame) -> bool:
    """Tell whether one name surely sorts first. Whole lines were sorted, and before any < became a parenthesis."""
    for this, that in zip(first.tooltip.name, second.tooltip.name, strict=False):
        if this in "()" or that in "()":
            return False
        if this != that:
            return this < that
    return False
