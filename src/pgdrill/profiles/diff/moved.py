"""Tell cost that only moved from cost that changed.

A new name, a new wrapper or a change in inlining makes one function's cost appear and another's vanish. That a large
caller's total shows no change would prove nothing, since its noise can hide the whole amount. So each of the three
signs here looks for the place that the cost came from, or went to.
"""

import itertools
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import TypeVar

from pgdrill.profiles.diff.noise import Change, Noise
from pgdrill.profiles.diff.ranking import FunctionChange
from pgdrill.profiles.views.view import View

_MOVED_SHARE = 0.5  # Cost has moved if at least this much of a change is made up for.
_MIN_SHARE_OF_GAINS = 0.25  # Beside much larger moves within one caller, their noise could hide a real change.
_ONLY_WAY_SHARE, _MIN_SAMPLES = 0.9, 4  # Such a share of a callee, in so many samples, shows a new way to reach it.
_MAX_CALLEE_LEVELS = 16  # Without a limit, the work would grow with the square of a stack's depth.
_MAX_CALLER_PERCENT = 50  # Where shares are compared, a larger caller's total cannot change much, and tells nothing.

_Key = TypeVar("_Key")
_Weights = list[float]  # before and after


class _Sums(defaultdict[str, defaultdict[_Key, _Weights]]):
    """Weights by a function's name, and then by another key."""

    def __init__(self) -> None:
        super().__init__(lambda: defaultdict(lambda: [0, 0]))


def mark_moved(
    changes: list[FunctionChange], views: Sequence[View], noise: Noise, *, absolute: bool
) -> list[FunctionChange]:
    """Return the changes, with a mark on each total or own cost that only moved."""
    if not any(function.verdict for function in changes):
        return changes
    calls = _Calls(changes, views, noise, absolute)
    return [calls.marked(function) if function.verdict else function for function in changes]


class _Calls:
    """Where each function's cost lies. Its enclosing caller is the nearest one that both profiles have."""

    def __init__(self, changes: list[FunctionChange], views: Sequence[View], noise: Noise, absolute: bool) -> None:
        self._noise, self._absolute = noise, absolute
        self._sample_weights = [view.sample_weight for view in views]
        self._off_cpu = any(view.profile.off_cpu for view in views)
        self._totals = {function.name: function.total for function in changes}
        self._new_or_gone = {name for name, total in self._totals.items() if not (total.before and total.after)}
        self._changed = {function.name for function in changes if function.verdict}
        self._callees: _Sums[str | None] = _Sums()  # None is the caller's own code
        self._total_by_caller: _Sums[str] = _Sums()
        self._own_by_caller: _Sums[str] = _Sums()
        self._below: _Sums[str] = _Sums()  # what a new or gone function calls of the functions that both sides have
        self._own_of_new_or_gone: defaultdict[str, _Weights] = defaultdict(lambda: [0, 0])  # by enclosing caller
        self._weights: defaultdict[str, _Weights] = defaultdict(lambda: [0, 0])  # each function's total
        for side, view in enumerate(views):
            for stack, weight in view.stacks.items():
                for weights in self._sums_with(stack):
                    weights[side] += weight

    def _sums_with(self, stack: Sequence[str]) -> Iterator[_Weights]:
        """Yield each sum that a stack counts in. Recursion counts once."""
        names, caller = list(dict.fromkeys(stack)), ""
        yield from (self._callees[name][callee] for name, callee in itertools.pairwise(names))
        yield self._callees[stack[-1]][None]
        for name in names:
            yield self._weights[name]
            if name in self._changed:
                yield self._total_by_caller[name][caller]
            if name not in self._new_or_gone:
                caller = name
        shared_callees: deque[str] = deque(maxlen=_MAX_CALLEE_LEVELS)
        for name in reversed(names):
            if name not in self._new_or_gone:
                shared_callees.append(name)
            elif name in self._changed:
                yield from (self._below[name][callee] for callee in shared_callees)
        if stack[-1] in self._new_or_gone:
            yield self._own_by_caller[stack[-1]][caller]
            yield self._own_of_new_or_gone[caller]

    def marked(self, function: FunctionChange) -> FunctionChange:
        name, own, total = function.name, function.own, function.total
        by_caller = self._amounts(self._total_by_caller[name], total)
        absorbed = sum(amount for caller, amount in by_caller.items() if self._absorbs(caller, amount, total))
        total_moved = _is_most(absorbed, total)
        if name in self._new_or_gone:
            own_by_caller = self._amounts(self._own_by_caller[name], own).items()
            replaced = sum(amount for caller, amount in own_by_caller if self._replaces(caller, amount, own))
            own_absorbed = sum(amount for caller, amount in own_by_caller if self._absorbs(caller, amount, own))
            own_moved = _is_most(max(replaced, own_absorbed), own)
            total_moved = total_moved or _is_most(replaced, total) or self._is_rerouted(name)
        else:
            own_moved = self._absorbs(name, abs(own.delta), own) or (total_moved and own.delta * total.delta > 0)
        return function._replace(own_moved=own.significant and own_moved, total_moved=total.significant and total_moved)

    def _amounts(self, weights: dict[str, _Weights], change: Change) -> dict[str, float]:
        """Return the parts of a change, as positive amounts where they go its way."""
        return {caller: _direction(change) * self._noise.delta(*pair) for caller, pair in weights.items()}

    def _absorbs(self, caller: str, amount: float, change: Change) -> bool:
        """Tell whether an enclosing caller's total stayed, because other parts of it clearly changed the other way."""
        total = self._totals.get(caller)
        if amount <= 0 or not total or (not self._absolute and total.before > _MAX_CALLER_PERCENT):
            return False
        parts = [_direction(change) * self._noise.clear_delta(*pair) for pair in self._callees[caller].values()]
        gains, losses = sum(part for part in parts if part > 0), -sum(part for part in parts if part < 0)
        has_stayed = not total.significant or abs(total.delta) <= (1 - _MOVED_SHARE) * amount
        return has_stayed and _is_balanced(amount, gains, losses)

    def _replaces(self, caller: str, amount: float, change: Change) -> bool:
        """Tell whether the new code in a caller costs as much as the code that is gone or inlined, or the reverse."""
        before, after = self._own_of_new_or_gone[caller]
        gone, new = -self._noise.delta(before, 0), self._noise.delta(0, after)
        inlined = max(0, -_direction(change) * self._noise.clear_delta(*self._callees[caller][None]))
        gains, losses = (new, gone) if change.delta > 0 else (gone, new)
        return _is_balanced(amount, gains, losses + inlined)

    def _is_rerouted(self, name: str) -> bool:
        """Tell whether most of a new or gone function's cost is a callee that the other side reaches another way.

        If that callee's cost has changed too, the change is then its own.
        """
        total = self._totals[name]
        for callee, below in self._below[name].items():
            amount = abs(self._noise.delta(*below))
            if _is_most(amount, total):
                elsewhere = [max(0, whole - part) for whole, part in zip(self._weights[callee], below, strict=True)]
                other_side = 0 if total.delta > 0 else 1
                was_only_way = elsewhere[1 - other_side] <= (1 - _ONLY_WAY_SHARE) * elsewhere[other_side]
                is_seen_elsewhere = elsewhere[other_side] >= _MIN_SAMPLES * self._sample_weights[other_side]
                # All sleeps end in the same few functions, so off the CPU a shared callee alone proves nothing.
                if was_only_way and is_seen_elsewhere and not self._off_cpu:
                    return True
                if -_direction(total) * self._noise.clear_delta(*elsewhere) >= _MOVED_SHARE * amount:
                    return True
        return False


def _is_balanced(amount: float, gains: float, losses: float) -> bool:
    """Tell whether an amount among a caller's gains is made up for. Gains go the amount's way, and losses the other."""
    is_made_up_for = losses >= _MOVED_SHARE * amount and abs(gains - losses) <= (1 - _MOVED_SHARE) * amount
    return is_made_up_for and amount >= _MIN_SHARE_OF_GAINS * gains


def _direction(change: Change) -> int:
    return 1 if change.delta > 0 else -1


def _is_most(amount: float, change: Change) -> bool:
    return amount >= _MOVED_SHARE * abs(change.delta)
