"""Find the first commit that is worse than a good one."""

from collections.abc import Callable

from pgdrill.benchmark.bisection.history import History

IsBad = Callable[[str], bool | None]
"""Measures a commit. None if it cannot be measured."""


def first_bad(history: History, good: str, bad: str, is_bad: IsBad) -> list[str]:
    """One commit, or several if those beside the first known bad one had to be skipped. That one comes last."""
    goods, skipped = [good], []
    while True:
        suspects = [commit for commit in history.suspects(goods, bad) if commit != bad]
        if not (commit := next((one for one in suspects if one not in skipped), None)):
            return [*suspects, bad]
        if (answer := is_bad(commit)) is None:
            skipped.append(commit)
        elif answer:
            bad = commit
        else:
            goods.append(commit)
