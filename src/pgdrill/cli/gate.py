"""Turn a gate's decisions into messages and an exit status."""

from pgdrill.benchmark.metrics import get_metric
from pgdrill.benchmark.results import Comparison
from pgdrill.benchmark.verdicts.gate import gate_decisions
from pgdrill.errors import PgdrillError
from pgdrill.runs.names import workload_label
from pgdrill.system.progress import say, warn


def enforce_gate(comparisons: list[Comparison], metric: str, percent: float, remedy: str) -> None:
    """Raise if a build fails. `remedy` tells the user how to settle a decision that is still open."""
    failures = list(dict.fromkeys(_why_withheld(comparison) for comparison in comparisons if comparison.withheld))
    for decision in gate_decisions(comparisons, metric, percent / 100):
        comparison = decision.comparison
        subject = f"{comparison.other} on {workload_label(comparison.scenario, comparison.params)}"
        worse = "slower" if decision.metric == "tps" else f"worse in {get_metric(decision.metric).title}"
        if decision.fails:
            failure = f"{subject} is {abs(1 - decision.ratio.value):.1%} {worse} than {comparison.base}"
            warning_ids = ", ".join(dict.fromkeys(notice.id for notice in comparison.warnings))
            failures.append(f"{failure} ({warning_ids})" if warning_ids else failure)
            if decision.answer == "open":
                warn(f"{subject} fails, but may be less than {percent:g}% {worse}: {remedy}")
        elif decision.answer == "open":
            warn(f"{subject} passes, but may be more than {percent:g}% {worse}: {remedy}")
        else:
            say(f"{subject} passes: it is not {percent:g}% {worse} than {comparison.base}")
    judged = [comparison for comparison in comparisons if not comparison.withheld]
    for notice in dict.fromkeys(notice for comparison in judged for notice in comparison.warnings):
        warn(f"the gate's answer is in doubt [{notice.id}]: {notice.text}")
    if failures:
        raise PgdrillError("; ".join(failures))


def _why_withheld(comparison: Comparison) -> str:
    if comparison.verdict == "invalid":
        return f"the comparison of {comparison.other} with {comparison.base} is invalid: {comparison.withheld}"
    return f"the gate cannot judge {workload_label(comparison.scenario, comparison.params)}: {comparison.withheld}"
