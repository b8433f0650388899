"""What each traced pass cost the load."""

from pgdrill.benchmark.evidence import BenchmarkEvidence, tps
from pgdrill.benchmark.intervals import estimate, paired_ratio, stray
from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.functions.readings import FUNCTIONS_PASS
from pgdrill.instruments.registry import TRACED_PASSES
from pgdrill.instruments.result import PassCost
from pgdrill.instruments.waits.summary import times_the_lock_alone
from pgdrill.runs.schema import Capture, Load


def pass_costs(evidence: BenchmarkEvidence) -> dict[str, PassCost]:
    """By pass. The window that times the commit lock alone costs far less than its pass's others, and is apart."""
    captures: dict[str, list[Capture]] = {name: [] for name in (*TRACED_PASSES, "commit-lock", FUNCTIONS_PASS)}
    for one in evidence.main_captures:
        captures.get("commit-lock" if times_the_lock_alone(one) else one.pass_name, []).append(one)
    costs = {name: _cost(its, evidence) for name, its in captures.items()}
    return {name: cost for name, cost in costs.items() if cost}


def latency_ms(loads: list[Load]) -> float | None:
    return quotient(
        (load.latency_ms * load.transactions, load.transactions)
        for load in loads
        if load.latency_ms and load.transactions
    )


def _cost(captures: list[Capture], evidence: BenchmarkEvidence) -> PassCost | None:
    """Against the same server's turns without the tracer. Restarted slices have only the timing pass for that."""
    turns = [capture.overhead for capture in captures if capture.overhead]
    loads = [one.traced for one in turns] or [capture.load for capture in captures if capture.load]
    if not (traced := tps(loads)):
        return None
    blocks = list(evidence.block_tps.values())
    rates = [(tps([one.untraced]), tps([one.traced])) for one in turns]
    if pairs := [(without, under) for without, under in rates if without and under]:
        ratio = paired_ratio(pairs)
        kept, noise = ratio.value, ratio.high - ratio.value if ratio.high and len(pairs) > 2 else stray(blocks)
    elif untraced := estimate(blocks).mean:
        kept, noise = traced / untraced, stray(blocks)
    else:
        return None
    return PassCost(tps=traced, slowdown=1 - kept, noise=noise, latency_ms=latency_ms(loads))
