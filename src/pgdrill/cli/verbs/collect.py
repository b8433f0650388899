"""The main job."""

import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from pgdrill.cli.options import FormatOption, SourceOption
from pgdrill.errors import UsageError
from pgdrill.render.table import Format

app = typer.Typer()

_DEFAULT_SECONDS = 12
_QUICK_SECONDS = 3
_PRECISION_SECONDS = 120


@app.command()
def collect(
    scenarios: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SCENARIO]...",
            help="Shipped names, or paths of scripts. Default: 1x1 100x1 1x100 100x100 100x100-own. "
            "Also shipped: connections, idle-listeners, insert-notify, listen-churn, ordering.",
        ),
    ] = None,
    build: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SPEC",
            help="stock, a shipped patch, or NAME=WHAT: patches joined by +, a prefix, git:REF or release:17. "
            "The first is the baseline. Default: stock and nolock.",
        ),
    ] = None,
    source: SourceOption = None,
    param: Annotated[
        list[str] | None, typer.Option(metavar="KEY=V[,V...]", help="A scenario's parameter. Several values sweep it.")
    ] = None,
    settings: Annotated[list[str] | None, typer.Option("--set", metavar="GUC=VALUE", help="A server setting.")] = None,
    time: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help=f"Untraced load for one scenario on one build. Default: {_DEFAULT_SECONDS}."
        ),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help=f"Every pass, briefly: --time {_QUICK_SECONDS}.")] = False,
    precision: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT",
            help=f"Measure until each interval is this tight, or --time (default {_PRECISION_SECONDS}) is spent.",
        ),
    ] = None,
    slice_seconds: Annotated[
        float | None,
        typer.Option(
            "--slice",
            metavar="SECONDS",
            help="Load each build for at least this long in a turn. The tps comes nearer to a long run's, "
            "and the verdict's interval widens.",
        ),
    ] = None,
    passes: Annotated[str, typer.Option(metavar="LIST", help="Some of timing,profile,signals,syscalls,waits.")] = "all",
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A new run folder. Default: one in results/.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the run in --out, given the same options.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Install missing system packages without asking.")] = False,
    seed: Annotated[int | None, typer.Option(min=0, max=2**62, metavar="N", help="For the order of slices.")] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long a scenario may be silent before it counts as hung.")
    ] = 60,
    keep_perf_data: Annotated[
        bool, typer.Option("--keep-perf-data", help="Keep perf.data, which holds the server's stack memory.")
    ] = False,
    form: FormatOption = Format.TEXT,
) -> None:
    """Run scenarios on throwaway servers of each build, and profile them."""
    from pgdrill.analysis.comparisons import precise_enough
    from pgdrill.builds.provide import provide_builds
    from pgdrill.builds.specs import parse_specs
    from pgdrill.cli.finish import finish_run
    from pgdrill.collect.passes import parse_passes
    from pgdrill.collect.plan import Plan
    from pgdrill.collect.scenario.script import parse_params, plan_workloads
    from pgdrill.collect.scenario.verbs import parse_settings
    from pgdrill.collect.setup import ensure_packages
    from pgdrill.collect.study import run_study
    from pgdrill.runs.reader import open_run
    from pgdrill.runs.writer import default_folder, refuse_existing
    from pgdrill.system.text import printable

    numbers = {"--time": time, "--precision": precision, "--slice": slice_seconds, "--timeout": timeout}
    for option, value in numbers.items():
        if value is not None and not 0 < value < math.inf:
            raise UsageError(f"{option} must be a number above 0")
    seconds = time or (_QUICK_SECONDS if quick else _PRECISION_SECONDS if precision else _DEFAULT_SECONDS)
    if slice_seconds and seconds < 2 * slice_seconds:
        raise UsageError(f"--slice {slice_seconds:g} needs --time {2 * slice_seconds:g} or more, for two blocks")
    chosen = parse_passes(passes)
    workloads = plan_workloads(scenarios or [], parse_params(param or []))
    server_settings = parse_settings(settings or [], "--set")
    specs = parse_specs(build or ["stock", "nolock"])
    if precision and (len(specs) < 2 or "timing" not in chosen):
        raise UsageError("--precision needs the timing pass, and two builds to compare")
    if resume and not out:
        raise UsageError("--resume needs --out, to name the run")
    out = out or default_folder("collect")
    if resume:
        open_run(out)  # to fail before compiling
    else:
        refuse_existing(out)

    ensure_packages(compiling=any(spec.needs_compiler for spec in specs), passes=chosen, yes=yes)
    plan = Plan(
        workloads=workloads,
        builds=provide_builds(specs, source),
        passes=chosen,
        seconds=seconds,
        precision=precision / 100 if precision else None,
        settings=server_settings,
        timeout=timeout,
        keep_perf_data=keep_perf_data,
        slice_seconds=slice_seconds or 0,
    )
    comparisons = len(workloads) * (len(specs) - 1)
    run_study(
        plan,
        out,
        command=["pgdrill", *map(printable, _repeatable(sys.argv[1:]))],
        seed=seed,
        resume=resume,
        precise_enough=lambda run, workload: precise_enough(
            run, workload.scenario.name, workload.params, plan.precision or 0, comparisons
        ),
    )
    finish_run(out, form)


def _repeatable(words: list[str]) -> list[str]:
    """The command line less its --out, which a second run could not use."""
    return [
        word
        for before, word in zip(["", *words], words, strict=False)
        if "--out" not in (before, word.partition("=")[0])
    ]
