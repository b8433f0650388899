from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pgdrill.cli.options import FormatOption, MetricOption, RunArgument, require_percentage
from pgdrill.errors import PgdrillError, UsageError
from pgdrill.system.progress import warn
from pgdrill.tables import Format, write_tables


def compare(
    path: RunArgument,
    second: Annotated[Path | None, Argument(metavar="[RUN2]", help="A later run, to hold against RUN.")] = None,
    fail_if_slower: Annotated[
        float | None,
        Option(metavar="PERCENT", help="Exit with status 1 if a build is called worse, by more than this."),
    ] = None,
    metric: MetricOption = "tps",
    form: FormatOption = Format.TEXT,
) -> None:
    """Say whether each build is faster than the baseline, with the ratio and its interval; or compare two attaches."""
    from pgdrill.benchmark.verdicts.comparisons import compare_builds, compare_runs
    from pgdrill.cli.gate import enforce_gate
    from pgdrill.instruments.registry import open_run
    from pgdrill.live.summary import before_after, summarize_live
    from pgdrill.output.benchmark.verdict_tables import cost_verdicts, verdict_tables, verdicts
    from pgdrill.output.exports import as_json
    from pgdrill.output.live.diagnosis import before_after_tables
    from pgdrill.runs.schema import FORMAT

    require_percentage("--fail-if-slower", fail_if_slower)
    runs = [open_run(folder) for folder in (path, second) if folder]
    warnings = [notice for run in runs for notice in run.warnings]
    for notice in warnings:
        warn(notice.text)
    if second and all(run.manifest.kind == "attach" for run in runs):
        if fail_if_slower is not None:
            raise UsageError("--fail-if-slower compares builds; to gate on a live server, use attach --fail-on")
        before, after = map(summarize_live, runs)
        change = before_after(before, after)
        if form is Format.JSON:
            warnings = [*before.warnings, *after.warnings]
            print(as_json({"format": FORMAT, "comparisons": [], "warnings": warnings, "before_after": change}), end="")
        else:
            findings, figures = before_after_tables(change)
            print(write_tables([figures] if form is Format.CSV else [findings, figures], form), end="")
        return
    comparisons = compare_runs(*runs) if second else compare_builds(runs[0])
    if not comparisons:
        raise PgdrillError(f"{path} has nothing to compare: that takes the timing pass on two builds, or a second run")
    if form is Format.JSON:
        print(as_json({"format": FORMAT, "comparisons": comparisons, "warnings": warnings}), end="")
    elif form is Format.CSV:  # one table: the chosen metric's
        by_tps = metric == "tps" and any(comparison.is_about_tps for comparison in comparisons)
        print(write_tables([verdicts(comparisons) if by_tps else cost_verdicts(comparisons)], form), end="")
    else:
        print(write_tables(verdict_tables(comparisons), form), end="")
    if fail_if_slower is not None:
        enforce_gate(comparisons, str(metric), fail_if_slower, "measure with --gate, or a tighter --precision")
        if not all(run.manifest.complete and not run.damage for run in runs):
            raise PgdrillError("the gate cannot pass on a run that is incomplete")
