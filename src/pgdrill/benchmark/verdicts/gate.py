"""Whether a build is worse than its baseline by more than some share, and whether more blocks could change that."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pgdrill.benchmark.intervals import Ratio
from pgdrill.benchmark.results import Comparison
from pgdrill.benchmark.verdicts.comparisons import ratios_of
from pgdrill.errors import PgdrillError
from pgdrill.runs.names import workload_label

FEWEST_BLOCKS = 3
_PATIENCE = 8  # blocks, for a metric that takes more receipts than a block has
LOOKS = 9
"""Looking after every block gives chance many tries. An interval as for this many comparisons makes up for them."""

Answer = Literal["worse", "passes", "open"]


@dataclass(frozen=True)
class GateDecision:
    comparison: Comparison
    metric: str
    ratio: Ratio
    answer: Answer
    """`open` while the interval holds the limit."""
    fails: bool
    """It is worse for certain, and by more than the limit as far as can be told."""


def rule(ratio: Ratio, metric: str, share: float) -> tuple[Answer, bool]:
    """The `answer` and `fails` of a Ruling."""
    if ratio.low is None or ratio.high is None:
        return "open", False
    least, loss, most = (
        (1 - ratio.high, 1 - ratio.value, 1 - ratio.low)
        if metric == "tps"
        else (ratio.low - 1, ratio.value - 1, ratio.high - 1)
    )
    return "worse" if least > share else "passes" if most < share else "open", least > 0 and loss > share


def gate_decisions(comparisons: list[Comparison], metric: str, share: float) -> Iterator[GateDecision]:
    """A comparison whose ratio is withheld gets none: the caller must fail it."""
    for one in (comparison for comparison in comparisons if not comparison.withheld):
        for name, ratio in ratios_of(one, metric).items():
            if not ratio:
                raise PgdrillError(
                    f"the gate cannot judge {workload_label(one.scenario, one.params)}: it has no {name}"
                )
            yield GateDecision(one, name, ratio, *rule(ratio, name, share))


def decided(comparisons: list[Comparison], metric: str, share: float) -> bool:
    """Whether these settle the gate for every build. Their intervals must allow for `LOOKS`."""
    blocks = min((one.blocks for one in comparisons), default=0)
    if comparisons and all(comparison.verdict == "invalid" for comparison in comparisons):
        return True
    comparisons = [comparison for comparison in comparisons if not comparison.withheld]
    unmeasured = any(None in ratios_of(one, metric).values() for one in comparisons)
    if blocks < (_PATIENCE if unmeasured else FEWEST_BLOCKS):
        return False
    answers = [{decision.answer for decision in gate_decisions([one], metric, share)} for one in comparisons]
    return all("worse" in its or its == {"passes"} for its in answers)
