"""What listeners received of a cell's load, and when."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.results import DeliveryResult, GroupResult
from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.spread import Spread, spread
from pgdrill.runs.schema import GroupDelivery, Histogram, Load


def delivery(evidence: BenchmarkEvidence) -> DeliveryResult:
    result = delivery_counts(evidence)
    slices = [load.delivery for load in evidence.loads if load.delivery]
    result.latency = _latency(map(latency_of, evidence.loads))
    if result.latency:
        result.latency_from = "commit" if any(one.ordering for one in slices) else "transaction start"
    groups = [group for one in slices for group in one.groups]
    names = dict.fromkeys(group.name for group in groups)
    result.groups = [_group([group for group in groups if group.name == name]) for name in names]
    return result


def deliveries_per_notify(evidence: BenchmarkEvidence) -> float | None:
    """Both counts are of the same time. A steady load has all of its receipts, but only its turns' NOTIFYs."""
    restarted = evidence.blocks and all(block.conditions.method == "restarted" for block in evidence.blocks.values())
    pairs = []
    for load in evidence.loads:
        if load.delivery and load.notifications and load.transactions:
            transactions = load.delivery.transactions or (load.transactions if restarted else None)
            pairs.append(
                (load.delivery.received, transactions and transactions * load.notifications / load.transactions)
            )
    return quotient(pairs)


def latency_of(load: Load) -> Histogram | None:
    if not load.delivery:
        return None
    return load.delivery.ordering.latency if load.delivery.ordering else load.delivery.latency


def delivery_counts(evidence: BenchmarkEvidence) -> DeliveryResult:
    """A busy host excuses no loss, so the blocks that were left out for it count too."""
    left_out = [block for number, block in evidence.busy_blocks.items() if number not in evidence.blocks]
    loads = [*evidence.loads, *(load for block in left_out for load in block.slices)]
    slices = [load.delivery for load in loads if load.delivery]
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
        lost=_at_least(_larger(one.lost, one.ordering.lost if one.ordering else None) for one in slices),
        duplicated=_total(_larger(one.duplicated, one.ordering.duplicated if one.ordering else None) for one in slices),
    )
    if checked := [one.ordering for one in slices if one.ordering]:
        result.out_of_order = sum(one.out_of_order for one in checked)
    return result


def _latency(histograms: Iterable[Histogram | None]) -> Spread | None:
    found = spread([one for one in histograms if one])
    return replace(found, buckets=[]) if found and found.count else None  # there are thousands


def _group(parts: Sequence[GroupDelivery]) -> GroupResult:
    return GroupResult(
        name=parts[0].name,
        listeners=parts[0].listeners,
        expected=_total(one.expected for one in parts),
        received=sum(one.received for one in parts),
        lost=_at_least(one.lost for one in parts),
        duplicated=_total(one.duplicated for one in parts),
        latency=_latency(one.latency for one in parts),
    )


def _at_least(numbers: Iterable[int | None]) -> int | None:
    """A loss in one part is a loss, whatever is unknown of the others."""
    parts = list(numbers)
    return sum(part or 0 for part in parts) or _total(parts)


def _total(numbers: Iterable[int | None]) -> int | None:
    """None if any part is unknown."""
    parts = list(numbers)
    return None if None in parts else sum(part or 0 for part in parts)


def _larger(first: int | None, second: int | None) -> int | None:
    return max((number for number in (first, second) if number is not None), default=None)
