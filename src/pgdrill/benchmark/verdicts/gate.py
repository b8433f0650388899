"""Whether a build is worse than its baseline by more than a limit, and whether a run has measured enough to stop."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pgdrill.benchmark.intervals import Ratio
from pgdrill.benchmark.results import Comparison
from pgdrill.benchmark.verdicts.comparisons import compare_builds, judged_ratios
from pgdrill.errors import PgdrillError
from pgdrill.runs.names import workload_label
from pgdrill.runs.reader import Run

_MIN_BLOCKS = 3
_MIN_BLOCKS_IF_UNMEASURED = 8  # A metric may need more receipts than one block has.
_INTERIM_ANALYSES = 9  # Testing after every block gives chance many tries. Allowing for this many makes up for them.
_MIN_BLOCKS_FOR_PRECISION = 6  # With fewer, a tight interval is luck.


@dataclass
class GateDecision:
    comparison: Comparison
    metric: str
    ratio: Ratio
    answer: Literal["worse", "passes", "open"] = "open"  # It stays open while the interval holds the limit.
    fails: bool = False  # whether the build is worse for certain, and its estimate is past the limit


def loss(metric: str, ratio: float) -> float:
    """Return the fraction by which a ratio is worse than the baseline."""
    return 1 - ratio if metric == "tps" else ratio - 1


def gate_decisions(comparisons: list[Comparison], metric: str, limit: float) -> Iterator[GateDecision]:
    """A comparison whose ratio is withheld gets no decision: the caller must fail it."""
    for comparison in (comparison for comparison in comparisons if not comparison.withheld):
        for name, ratio in judged_ratios(comparison, metric).items():
            if not ratio:
                workload = workload_label(comparison.scenario, comparison.params)
                raise PgdrillError(f"the gate cannot judge {workload}: it has no {name}")
            decision = GateDecision(comparison, name, ratio)
            if ratio.low is not None and ratio.high is not None:
                min_loss, max_loss = sorted([loss(name, ratio.low), loss(name, ratio.high)])
                decision.fails = min_loss > 0 and loss(name, ratio.value) > limit
                if min_loss > limit:
                    decision.answer = "worse"
                elif max_loss < limit:
                    decision.answer = "passes"
            yield decision


def _is_decided(comparisons: list[Comparison], metric: str, limit: float) -> bool:
    """Tell whether the comparisons settle the gate for every build. They must allow for `_INTERIM_ANALYSES`."""
    if comparisons and all(comparison.verdict == "invalid" for comparison in comparisons):
        return True
    blocks = min((comparison.blocks for comparison in comparisons), default=0)
    comparisons = [comparison for comparison in comparisons if not comparison.withheld]
    unmeasured = any(None in judged_ratios(comparison, metric).values() for comparison in comparisons)
    if blocks < (_MIN_BLOCKS_IF_UNMEASURED if unmeasured else _MIN_BLOCKS):
        return False
    by_build = [{decision.answer for decision in gate_decisions([build], metric, limit)} for build in comparisons]
    return all("worse" in answers or answers == {"passes"} for answers in by_build)


@dataclass(frozen=True)
class Goal:
    metric: str
    precision: float | None = None  # This and `gate` are fractions. Whichever is met first ends a workload.
    gate: float | None = None

    def status(self, run: Run, scenario: str, params: dict[str, str]) -> tuple[str, bool]:
        """Return a workload's estimate so far, in words, and whether the workload has been measured enough."""
        comparisons = self.compare(run, (scenario, params))
        is_met = self.gate is not None and _is_decided(comparisons, self.metric, self.gate)
        if self.precision and not is_met:
            comparisons = compare_builds(run, only=(scenario, params))  # with the intervals that the summary shows
            precise = [
                comparison.blocks >= _MIN_BLOCKS_FOR_PRECISION
                and (comparison.withheld or (ratio and ratio.within(self.precision, of=ratio.value)))
                for comparison in comparisons
                for ratio in judged_ratios(comparison, self.metric).values()
            ]
            is_met = bool(precise) and all(precise)
        estimates = [
            f"{comparison.other} {name} {ratio.value:.3f}, from {ratio.low:.3f} to {ratio.high:.3f}"
            for comparison in comparisons
            for name, ratio in judged_ratios(comparison, self.metric).items()
            if ratio and comparison.blocks >= _MIN_BLOCKS and (ratio.high or 0) < 1000
        ]
        return f"so far {'; '.join(estimates[-3:])}" if estimates else "", is_met

    def compare(self, run: Run, only: tuple[str, dict[str, str]] | None = None) -> list[Comparison]:
        """Compare the builds. With a gate, the intervals hold at whichever block the run stops."""
        return compare_builds(run, 1 if self.gate is None else _INTERIM_ANALYSES, only=only, metric=self.metric)
