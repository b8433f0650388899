"""Where a comparison stands while it runs: its estimate so far, and whether that is enough."""

from dataclasses import dataclass

from pgdrill.benchmark.results import Comparison
from pgdrill.benchmark.verdicts import gate
from pgdrill.benchmark.verdicts.comparisons import compare_builds, ratios_of
from pgdrill.runs.reader import Run

_FEWEST_FOR_PRECISION = 6  # blocks. With fewer, a tight interval is luck


@dataclass(frozen=True)
class Goal:
    metric: str
    precision: float | None = None
    gate: float | None = None
    """Both are fractions. Whichever is met first ends a workload."""

    def standing(self, run: Run, scenario: str, params: dict[str, str]) -> tuple[str, bool]:
        found = self.compare(run, (scenario, params))
        if self.gate is not None and gate.decided(found, self.metric, self.gate):
            return self._estimate(found), True
        # By the intervals that the summary will show.
        shown = compare_builds(run, only=(scenario, params)) if self.precision else []
        precise = [
            one.blocks >= _FEWEST_FOR_PRECISION
            and (one.withheld or (ratio and ratio.within(self.precision or 0, of=ratio.value)))
            for one in shown
            for ratio in ratios_of(one, self.metric).values()
        ]
        return self._estimate(shown or found), bool(precise) and all(precise)

    def compare(self, run: Run, only: tuple[str, dict[str, str]] | None = None) -> list[Comparison]:
        """With a gate, the intervals hold at whichever block the run stops."""
        return compare_builds(run, 1 if self.gate is None else gate.LOOKS, only=only, metric=self.metric)

    def _estimate(self, comparisons: list[Comparison]) -> str:
        parts = [
            f"{one.other} {name} {ratio.value:.3f}, from {ratio.low:.3f} to {ratio.high:.3f}"
            for one in comparisons
            for name, ratio in ratios_of(one, self.metric).items()
            if ratio and one.blocks >= gate.FEWEST_BLOCKS and (ratio.high or 0) < 1000
        ]
        return f"so far {'; '.join(parts[-3:])}" if parts else ""
