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
    parts = [load.delivery for load in evidence.loads if load.delivery]
    result.latency = _latency(latency_histograms(evidence.loads))
    if result.latency:
        result.latency_from = "commit" if any(part.ordering for part in parts) else "transaction start"
    groups = [group for part in parts for group in part.groups]
    names = dict.fromkeys(group.name for group in groups)
    result.groups = [_group([group for group in groups if group.name == name]) for name in names]
    return result


def deliveries_per_notify(evidence: BenchmarkEvidence) -> float | None:
    """Divide counts of the same span of time. A steady load has all of its receipts, but only its turns' NOTIFYs."""
    restarted = evidence.blocks and all(block.conditions.method == "restarted" for block in evidence.blocks.values())
    pairs = []
    for load in evidence.loads:
        if load.delivery and load.notifications and load.transactions:
            transactions = load.delivery.transactions or (load.transactions if restarted else None)
            if transactions:
                pairs.append((load.delivery.received, transactions * load.notifications / load.transactions))
    return quotient(pairs)


def latency_histograms(loads: Iterable[Load]) -> list[Histogram]:
    histograms = ((load.delivery.ordering or load.delivery).latency for load in loads if load.delivery)
    return [histogram for histogram in histograms if histogram]


def delivery_counts(evidence: BenchmarkEvidence) -> DeliveryResult:
    """Add up the deliveries. A busy host excuses no loss, so the blocks that were left out as busy count too."""
    left_out = [block for number, block in evidence.busy_blocks.items() if number not in evidence.blocks]
    loads = [*evidence.loads, *(load for block in left_out for load in block.slices)]
    if not (parts := [load.delivery for load in loads if load.delivery]):
        return DeliveryResult()
    received, at_end = sum(part.received for part in parts), sum(part.received_at_end for part in parts)
    orderings = [part.ordering for part in parts if part.ordering]
    return DeliveryResult(
        expected=_total([part.expected for part in parts]),
        received=received,
        received_at_end=at_end,
        backlog=received - at_end,
        drain_seconds=max(part.drain_seconds for part in parts),
        # Counts alone would let a duplicate hide a loss; receipts with payloads do not.
        lost=_total_lost([_larger(part.lost, (part.ordering or part).lost) for part in parts]),
        duplicated=_total([_larger(part.duplicated, (part.ordering or part).duplicated) for part in parts]),
        out_of_order=sum(ordering.out_of_order for ordering in orderings) if orderings else None,
    )


def _latency(histograms: Sequence[Histogram]) -> Spread | None:
    pooled = spread(histograms)
    return replace(pooled, buckets=[]) if pooled and pooled.count else None  # There are thousands of buckets.


def _group(parts: Sequence[GroupDelivery]) -> GroupResult:
    return GroupResult(
        name=parts[0].name,
        listeners=parts[0].listeners,
        expected=_total([part.expected for part in parts]),
        received=sum(part.received for part in parts),
        lost=_total_lost([part.lost for part in parts]),
        duplicated=_total([part.duplicated for part in parts]),
        latency=_latency([part.latency for part in parts if part.latency]),
    )


def _total_lost(counts: list[int | None]) -> int | None:
    """A loss in one part is a loss, even if the other parts' losses are unknown."""
    return sum(count or 0 for count in counts) or _total(counts)


def _total(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(count or 0 for count in counts)


def _larger(first: int | None, second: int | None) -> int | None:
    return max((number for number in (first, second) if number is not None), default=None)
