"""What listeners received of a cell's load, and when."""

from collections.abc import Iterable

from msgspec.structs import replace

from pgdrill.analysis.evidence import Evidence
from pgdrill.analysis.results import DeliveryResult
from pgdrill.analysis.spreads import spread


def delivery(evidence: Evidence) -> DeliveryResult:
    slices = [load.delivery for load in evidence.loads if load.delivery]
    if not slices:
        return DeliveryResult()
    received, at_end = sum(one.received for one in slices), sum(one.received_at_end for one in slices)
    result = DeliveryResult(
        expected=_total(one.expected for one in slices),
        received=received,
        received_at_end=at_end,
        backlog=received - at_end,
        drain_seconds=max(one.drain_seconds for one in slices),
        # Counts alone would let a duplicate hide a loss; receipts with payloads do not.
        lost=_total(_larger(one.lost, one.ordering.lost if one.ordering else None) for one in slices),
        duplicated=_total(_larger(one.duplicated, one.ordering.duplicated if one.ordering else None) for one in slices),
    )
    if checked := [one.ordering for one in slices if one.ordering]:
        result.out_of_order = sum(one.out_of_order for one in checked)
        latency = spread([one.latency for one in checked])
        result.latency = latency and replace(latency, buckets=[])  # there are thousands
    return result


def _total(numbers: Iterable[int | None]) -> int | None:
    """None if any part is unknown."""
    parts = list(numbers)
    return None if None in parts else sum(part or 0 for part in parts)


def _larger(first: int | None, second: int | None) -> int | None:
    return max((number for number in (first, second) if number is not None), default=None)
