"""pgdrill bisect"""

from pathlib import Path
from typing import Annotated

import typer

from pgdrill.cli.options import (
    AllowBusyOption,
    FormatOption,
    MetricOption,
    ParamOption,
    PinChoice,
    PinOption,
    TimeoutOption,
    YesOption,
    require_cores,
    require_percentage,
    require_positive,
)
from pgdrill.errors import PgdrillError, UsageError
from pgdrill.tables import Format

app = typer.Typer()


@app.command()
def bisect(
    scenario: Annotated[str, typer.Argument(metavar="SCENARIO", help="A shipped name, or the path of a script.")],
    source: Annotated[Path, typer.Option(metavar="CHECKOUT", help="A git checkout of PostgreSQL. It is only read.")],
    good: Annotated[str, typer.Option(metavar="REF", help="A commit before the regression.")],
    bad: Annotated[str, typer.Option(metavar="REF", help="A commit after it.")] = "HEAD",
    metric: MetricOption = "tps",
    gate: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT", help="A commit this much worse than --good is bad. Default: half of what --bad is."
        ),
    ] = None,
    time: Annotated[float, typer.Option(metavar="SECONDS", help="The most load for one commit.")] = 30,
    param: ParamOption = None,
    settings: Annotated[list[str] | None, typer.Option("--set", metavar="GUC=VALUE", help="A server setting.")] = None,
    pin: PinOption = PinChoice.AUTO,
    allow_busy: AllowBusyOption = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder, for each step's run.")] = None,
    yes: YesOption = False,
    timeout: TimeoutOption = 60,
    form: FormatOption = Format.TEXT,
) -> None:
    """Find the commit that made a scenario slower."""
    from pgdrill.benchmark.bisection import Bisection, History
    from pgdrill.benchmark.comparison.plan import Plan
    from pgdrill.benchmark.loads.placement import Pin
    from pgdrill.benchmark.loads.script import parse_params, plan_workloads
    from pgdrill.benchmark.loads.verbs import parse_settings
    from pgdrill.doctor.packages import ensure_packages
    from pgdrill.output.benchmark.bisection import bisection_text
    from pgdrill.runs.writer import default_folder, refuse_existing

    require_positive({"--time": time, "--timeout": timeout})
    require_percentage("--gate", gate)
    require_cores(pin)
    workloads = plan_workloads([scenario], parse_params(param or []))
    if len(workloads) > 1:
        raise UsageError(f"{scenario} is a sweep: choose one value of {', '.join(workloads[0].params)} with --param")
    plan = Plan(
        workloads=workloads,
        builds=[],
        passes=["timing"],
        seconds=time,
        open_ended=True,
        settings=parse_settings(settings or [], "--set"),
        timeout=timeout,
        pin=Pin(pin),
        allow_busy=allow_busy,
    )
    history = History(source.resolve())
    first, last = history.ends(good, bad)
    out = out or default_folder("bisect")
    refuse_existing(out)
    ensure_packages(compiling=True, tools=(), yes=yes)

    steps = Bisection(history, first, plan, str(metric), None if gate is None else gate / 100, out)
    steps.search(last)
    print(bisection_text(steps, form), end="")
    if len(steps.suspects) > 1:
        raise PgdrillError("commits that had to be skipped hide which one is the first bad one")
