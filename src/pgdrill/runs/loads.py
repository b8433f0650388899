"""Add up the loads of several turns."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from pgdrill.runs.schema import Load


def combined(loads: Sequence[Load]) -> Load:
    """Sum the loads' time, counts and CPU time. The other fields are those of the first load."""
    if len(loads) == 1:
        return loads[0]
    transactions = _total(load.transactions for load in loads)
    return replace(
        loads[0],
        seconds=sum(load.seconds for load in loads),
        transactions=None if transactions is None else round(transactions),
        failed_transactions=sum(load.failed_transactions for load in loads),
        notifications=_total(load.notifications for load in loads),
        cpu_seconds=_total(load.cpu_seconds for load in loads),
    )


def _total(numbers: Iterable[float | None]) -> float | None:
    parts = list(numbers)
    return None if None in parts else sum(part or 0 for part in parts)


def total_transactions(loads: Iterable[Load]) -> int | None:
    """Return None if there were none, or if any load's number is unknown."""
    return round(_total(load.transactions for load in loads) or 0) or None
