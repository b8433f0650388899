from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pgdrill.cli import options
from pgdrill.errors import PgdrillError, UsageError
from pgdrill.tables import Format


def bisect(
    scenario: Annotated[str, Argument(metavar="SCENARIO", help="A shipped name, or the path of a script.")],
    source: Annotated[Path, Option(metavar="CHECKOUT", help="A git checkout of PostgreSQL. It is only read.")],
    good: Annotated[str, Option(metavar="REF", help="A commit before the regression.")],
    bad: Annotated[str, Option(metavar="REF", help="A commit after it.")] = "HEAD",
    *,
    compiling: options.Compiling,
    metric: options.MetricOption = "tps",
    gate: Annotated[
        float | None,
        Option(metavar="PERCENT", help="A commit this much worse than --good is bad. Default: half of what --bad is."),
    ] = None,
    time: Annotated[float, Option(metavar="SECONDS", help="The most load for one commit.")] = 30,
    param: options.ParamOption = None,
    settings: Annotated[list[str] | None, Option("--set", metavar="GUC=VALUE", help="A server setting.")] = None,
    pin: options.PinOption = options.PinChoice.AUTO,
    tcp: options.TcpOption = False,
    allow_busy: options.AllowBusyOption = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="A new folder, for each step's run.")] = None,
    yes: options.YesOption = False,
    timeout: options.TimeoutOption = 60,
    form: options.FormatOption = Format.TEXT,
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

    options.require_positive({"--time": time, "--timeout": timeout})
    options.require_percentage("--gate", gate)
    options.require_cores(pin)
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
        build_options=compiling.parse(),
        tcp=tcp,
    )
    history = History(source.resolve())
    first, last = history.ends(good, bad)
    out = out or default_folder("bisect")
    refuse_existing(out)
    ensure_packages(compiling=plan.build_options, tools=(), yes=yes)

    bisection = Bisection(history, first, plan, str(metric), None if gate is None else gate / 100, out)
    bisection.search(last)
    print(bisection_text(bisection, form), end="")
    if len(bisection.suspects) > 1:
        raise PgdrillError("commits that had to be skipped hide which one is the first bad one")
