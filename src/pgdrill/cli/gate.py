"""Turn a gate's rulings into words and an exit status."""

from pgdrill.benchmark.metrics import get_metric
from pgdrill.benchmark.results import Comparison
from pgdrill.benchmark.verdicts.gate import GateDecision, gate_decisions
from pgdrill.errors import PgdrillError
from pgdrill.runs.names import workload_label
from pgdrill.system.progress import say, warn


def enforce(comparisons: list[Comparison], metric: str, percent: float, remedy: str) -> None:
    """Raises if a build fails. `remedy` tells how to decide what is still open."""
    tripped = list(dict.fromkeys(_why_withheld(comparison) for comparison in comparisons if comparison.withheld))
    for decision in gate_decisions(comparisons, metric, percent / 100):
        one = decision.comparison
        what = f"{one.other} on {workload_label(one.scenario, one.params)}"
        worse = "slower" if decision.metric == "tps" else f"worse in {get_metric(decision.metric).title}"
        if decision.fails:
            doubts = ", ".join(dict.fromkeys(notice.id for notice in one.warnings))
            tripped.append(f"{what} is {_loss(decision):.1%} {worse} than {one.base}{f' ({doubts})' * bool(doubts)}")
            if decision.answer == "open":
                warn(f"{what} fails, but may be less than {percent:g}% {worse}: {remedy}")
        elif decision.answer == "open":
            warn(f"{what} passes, but may be more than {percent:g}% {worse}: {remedy}")
        else:
            say(f"{what} passes: it is not {percent:g}% {worse} than {one.base}")
    for notice in dict.fromkeys(notice for one in comparisons if not one.withheld for notice in one.warnings):
        warn(f"the gate's answer is in doubt [{notice.id}]: {notice.text}")
    if tripped:
        raise PgdrillError("; ".join(tripped))


def _why_withheld(comparison: Comparison) -> str:
    if comparison.verdict == "invalid":
        return f"the comparison of {comparison.other} with {comparison.base} is invalid: {comparison.withheld}"
    return f"the gate cannot judge {workload_label(comparison.scenario, comparison.params)}: {comparison.withheld}"


def _loss(decision: GateDecision) -> float:
    return abs(1 - decision.ratio.value)
