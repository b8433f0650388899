"""Every verdict of `worse`, in sentences. They stand beside the answer, so that `faster` cannot hide them."""

from collections.abc import Callable, Sequence

from pgdrill.benchmark.metrics import get_metric
from pgdrill.benchmark.results import Comparison, MetricRatio
from pgdrill.output.benchmark.verdict_tables import change_text, ratio_text, workload_of
from pgdrill.output.notices import Prose

_THROUGHPUT = {
    "faster": "is faster than {base}, but worse in",
    "slower": "is slower than {base}, and worse in",
    "same": "has the same tps as {base}, but is worse in",
}


def worse_prose(comparisons: Sequence[Comparison], *, in_percent: bool = False) -> Prose:
    """Give each comparison one sentence. Builds that are slower come last, because their verdict warns already.

    `in_percent` is for a page whose tables show changes in percent, and not as ratios.
    """
    describe = change_text if in_percent else ratio_text
    ordered = sorted(comparisons, key=lambda comparison: comparison.verdict == "slower")
    sentences = [_sentence(comparison, describe) for comparison in ordered if worse_metrics(comparison)]
    return Prose("What got worse, with 95% intervals", sentences)


def worse_metrics(comparison: Comparison) -> dict[str, MetricRatio]:
    """Return the metrics whose verdict is `worse`, by their titles, with the largest change first."""
    worse = [(get_metric(name).title, ratio) for name, ratio in comparison.metrics.items() if ratio.verdict == "worse"]
    return dict(sorted(worse, key=lambda item: -item[1].ratio))


def _sentence(comparison: Comparison, describe: Callable[[MetricRatio], str]) -> str:
    verdict = _THROUGHPUT.get(comparison.verdict, "is worse than {base} in").format(base=comparison.base)
    worse = worse_metrics(comparison)
    clauses = [f"{title}, {describe(ratio)}" for title, ratio in worse.items()]
    if comparison.verdict == "slower" and len(worse) > 1:  # Most of them only follow from the lower tps.
        clauses[1:] = [f"also in {', '.join(list(worse)[1:])}"]
    return f"{workload_of(comparison)}: {comparison.other} {verdict} {'; '.join(clauses)}."
