"""Reasons to doubt a throughput. A verdict on it carries them too."""

from collections.abc import Iterator

from pgdrill.benchmark.delivery import delivery_counts
from pgdrill.benchmark.evidence import BenchmarkEvidence
from pgdrill.benchmark.verdicts.validity import fewer_deliveries
from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.host.busy import describe_usage, total_usage
from pgdrill.runs.schema import Notice

_BACKLOG = 0.05
_BUSY_CLIENT = 0.9
_FAULTS_EACH, _FAULTS_A_SECOND = 0.25, 4000  # fewer cost under 2% of a core
_LONG_SLICE_SECONDS = 20


def throughput_doubts(evidence: BenchmarkEvidence) -> Iterator[Notice]:
    got, loads = delivery_counts(evidence), evidence.loads
    if evidence.rests_on_busy_blocks:
        allowed = evidence.run.manifest.allow_busy
        result = "It was measured anyway, with --allow-busy" if allowed else "These figures are those of a busy host"
        yield Notice("busy-host", f"While it was timed, {busy_host_cause(evidence)}. {result}.")
    if got.lost:
        amount = f"At least {got.lost:,}" if got.expected is None else f"{got.lost:,} of {got.expected:,}"
        yield Notice("lost-notifications", f"{amount} notifications never arrived.")
    else:
        yield from fewer_deliveries(evidence)
    if got.duplicated:
        yield Notice("duplicated-notifications", f"{got.duplicated:,} notifications too many arrived.")
    noticed = {one.id: one for load in reversed(loads) if load.delivery for one in load.delivery.warnings}
    yield from (one for one in noticed.values() if not (one.id == "nothing-received" and got.received))
    if got.backlog and got.received and got.backlog / got.received >= _BACKLOG:
        yield Notice(
            "listener-backlog",
            f"{got.backlog / got.received:.0%} of notifications had not arrived when the load ended, and "
            f"took up to {got.drain_seconds:.2f} s more. The tps leaves that work out.",
        )
    busy = quotient((load.client_busy * load.seconds, load.seconds) for load in loads if load.client_busy is not None)
    if busy and busy >= _BUSY_CLIENT:
        yield Notice(
            "saturated-client",
            f"A client used {busy:.0%} of a core, so it may set the pace and not the server. Give pgbench more "
            "threads with -j, or use fewer listeners.",
        )
    if failed := sum(load.failed_transactions for load in loads):
        yield Notice(
            "failed-transactions",
            f"pgbench counted {failed:,} failed transactions. Their work is in the costs, and they are not in the tps.",
        )


def busy_host_cause(evidence: BenchmarkEvidence) -> str:
    return describe_usage(total_usage([block.usage for block in evidence.busy_blocks.values() if block.usage]))


def blocks_left_out(evidence: BenchmarkEvidence) -> Iterator[Notice]:
    if evidence.busy_blocks and not evidence.rests_on_busy_blocks:
        count = len(evidence.busy_blocks)
        yield Notice(
            "blocks-left-out",
            f"In {count} of {count + len(evidence.blocks)} blocks {busy_host_cause(evidence)}. They are left out.",
        )


def young_backends(evidence: BenchmarkEvidence) -> Iterator[Notice]:
    """New backends map shared memory a page at a time: the WAL buffers, above all."""
    pairs = []
    for block in evidence.blocks.values():
        connecting = block.connect_only.page_faults if block.connect_only else None
        connecting = 0 if block.conditions.method == "steady" else connecting
        pairs += [
            (load, load.page_faults - connecting)
            for load in block.slices
            if connecting is not None and load.page_faults is not None and load.seconds < _LONG_SLICE_SECONDS
        ]
    each = quotient((faults, load.transactions) for load, faults in pairs) or 0
    a_second = quotient((faults, load.seconds) for load, faults in pairs) or 0
    if each >= _FAULTS_EACH and a_second >= _FAULTS_A_SECOND:
        yield Notice(
            "young-backends",
            "Backends took page faults throughout, as new ones do until they have touched all the shared memory that "
            "they use. Faults are dear on a VM, so a long run may show a higher tps and less CPU time. "
            "To quote those, measure with --slice 30 --time 180.",
        )
