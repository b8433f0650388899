"""pgdrill compare"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pgdrill.cli.options import FormatOption, RunArgument
from pgdrill.errors import PgdrillError, UsageError
from pgdrill.render.table import Format, write_tables
from pgdrill.system.progress import warn

if TYPE_CHECKING:
    from pgdrill.analysis.results import Comparison

app = typer.Typer()


@app.command()
def compare(
    path: RunArgument,
    second: Annotated[Path | None, typer.Argument(metavar="[RUN2]", help="A later run, to hold against RUN.")] = None,
    fail_if_slower: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Exit with status 1 if a build is called slower, by more than this."),
    ] = None,
    form: FormatOption = Format.TEXT,
) -> None:
    """Say whether each build is faster than the baseline, with the ratio and its interval."""
    from pgdrill.analysis.comparisons import compare_builds, compare_runs
    from pgdrill.analysis.summary import run_warnings
    from pgdrill.render.result_tables import verdicts
    from pgdrill.render.summary import as_json
    from pgdrill.runs.reader import open_run
    from pgdrill.runs.schema import FORMAT

    if fail_if_slower is not None and not 0 <= fail_if_slower < 100:
        raise UsageError("--fail-if-slower takes a percentage from 0 to under 100")
    runs = [open_run(one) for one in (path, second) if one]
    warnings = [notice for run in runs for notice in run_warnings(run)]
    for notice in warnings:
        warn(notice.text)
    comparisons = compare_runs(*runs) if second else compare_builds(runs[0])
    if not comparisons:
        raise PgdrillError(f"{path} has nothing to compare: that takes the timing pass on two builds, or a second run")
    if form is Format.JSON:
        print(as_json({"format": FORMAT, "comparisons": comparisons, "warnings": warnings}), end="")
    else:
        print(write_tables([verdicts(comparisons)], form), end="")
    if fail_if_slower is not None:
        _gate(comparisons, fail_if_slower)
        if not all(run.manifest.complete and not run.damage for run in runs):
            raise PgdrillError("the gate cannot pass on a run that is incomplete")


def _gate(comparisons: list["Comparison"], percent: float) -> None:
    from pgdrill.runs.names import workload_label

    floor, tripped = 1 - percent / 100, []
    for one in comparisons:
        what = f"{one.other} on {workload_label(one.scenario, one.params)}"
        if one.verdict == "slower" and one.ratio < floor:
            tripped.append(f"{what} is {1 - one.ratio:.1%} slower than {one.base}")
        elif one.low is None or one.low < floor:
            warn(f"{what} passes, but may be more than {percent:g}% slower: measure with a tighter --precision")
    if tripped:
        raise PgdrillError("; ".join(tripped))
