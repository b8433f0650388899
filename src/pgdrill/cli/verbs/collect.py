"""The main job."""

import sys
from dataclasses import replace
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
    ProbeOption,
    SourceOption,
    TimeoutOption,
    YesOption,
    require_cores,
    require_percentage,
    require_positive,
)
from pgdrill.errors import UsageError
from pgdrill.tables import Format

app = typer.Typer()

_DEFAULT_SECONDS = 12
_USUAL_PASSES = "timing,profile,signals,syscalls,waits"
_QUICK_SECONDS = 1.2
_OPEN_ENDED_SECONDS = 120


@app.command()
def collect(
    scenarios: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SCENARIO]...",
            help="Shipped names, or paths of scripts. Default: 1x1 100x1 1x100 100x100 100x100-own. "
            "Also shipped: connections, idle-listeners, insert-notify, large-payload, listen-churn, many-channels, "
            "ordering, rate, slow-listener, trigger, two-databases.",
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
    param: ParamOption = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="[BUILD:]GUC=VALUE", help="A server setting, for every build or for one."),
    ] = None,
    time: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help=f"Untraced load for one scenario on one build. Default: {_DEFAULT_SECONDS}."
        ),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help=f"The same passes, briefly: --time {_QUICK_SECONDS}.")] = False,
    precision: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT",
            help=f"Measure until each interval is this tight, or --time (default {_OPEN_ENDED_SECONDS}) is spent.",
        ),
    ] = None,
    gate: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT",
            help="Measure until it is decided whether a build is this much worse, and exit with status 1 if one is.",
        ),
    ] = None,
    metric: MetricOption = "tps",
    slice_seconds: Annotated[
        float | None,
        typer.Option(
            "--slice",
            metavar="SECONDS",
            help="Load each build for at least this long in a turn. The verdict's interval widens.",
        ),
    ] = None,
    pin: PinOption = PinChoice.AUTO,
    allow_busy: AllowBusyOption = False,
    passes: Annotated[
        str | None,
        typer.Option(
            metavar="LIST",
            help=f"Default: {_USUAL_PASSES}, or timing with --gate. Also: locks, journey, all.",
        ),
    ] = None,
    probe: ProbeOption = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A new run folder. Default: one in results/.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the run in --out, given the same options.")
    ] = False,
    yes: YesOption = False,
    seed: Annotated[int | None, typer.Option(min=0, max=2**62, metavar="N", help="For the order of turns.")] = None,
    timeout: TimeoutOption = 60,
    keep_perf_data: Annotated[
        bool, typer.Option("--keep-perf-data", help="Keep perf.data, which holds the server's stack memory.")
    ] = False,
    hosts: Annotated[
        str | None,
        typer.Option(metavar="INVENTORY", help="Run on each host of an Ansible inventory, or of a list such as a,b."),
    ] = None,
    share: Annotated[
        bool, typer.Option("--share", help="With --hosts, deal the scenarios out instead of running all on each.")
    ] = False,
    form: FormatOption = Format.TEXT,
) -> None:
    """Run scenarios on throwaway servers of each build, and profile them."""
    from pgdrill.benchmark.comparison.plan import Plan
    from pgdrill.benchmark.comparison.run import run_comparison
    from pgdrill.benchmark.hosts.ansible import Inventory
    from pgdrill.benchmark.hosts.job import Job, parse_host_specs
    from pgdrill.benchmark.hosts.run import Unfinished, run_on_hosts
    from pgdrill.benchmark.loads.placement import Pin
    from pgdrill.benchmark.loads.script import parse_params, plan_workloads
    from pgdrill.benchmark.loads.verbs import parse_build_settings
    from pgdrill.benchmark.verdicts.gate import Goal
    from pgdrill.cli.finish import finish_run
    from pgdrill.cli.gate import enforce
    from pgdrill.doctor.packages import ensure_packages
    from pgdrill.instruments.functions.recorder import function_windows, refuse_absent
    from pgdrill.instruments.registry import open_run, parse_passes, tools_for
    from pgdrill.postgres.builds.provide import provide_builds
    from pgdrill.postgres.builds.specs import parse_specs
    from pgdrill.runs.writer import default_folder, refuse_existing

    require_positive({"--time": time, "--precision": precision, "--slice": slice_seconds, "--timeout": timeout})
    require_percentage("--gate", gate)
    open_ended = precision is not None or gate is not None
    seconds = time or (_QUICK_SECONDS if quick else _OPEN_ENDED_SECONDS if open_ended else _DEFAULT_SECONDS)
    if slice_seconds and seconds < 2 * slice_seconds:
        raise UsageError(f"--slice {slice_seconds:g} needs --time {2 * slice_seconds:g} or more, for two blocks")
    if not hosts:
        require_cores(pin)
    chosen = parse_passes(passes if passes is not None else _USUAL_PASSES if gate is None else "timing")
    function_windows(probe or [])  # to fail before compiling
    workloads = plan_workloads(scenarios or [], parse_params(param or []))
    specs = (parse_host_specs if hosts else parse_specs)(build or ["stock", "nolock"])
    server_settings, build_settings = parse_build_settings(settings or [], [spec.name for spec in specs])
    if open_ended and (len(specs) < 2 or "timing" not in chosen):
        raise UsageError(f"{'--precision' if precision else '--gate'} needs the timing pass, and two builds to compare")
    if share and not hosts:
        raise UsageError("--share needs --hosts")
    if resume and not out:
        raise UsageError("--resume needs --out, to name the run")
    out = out or default_folder("collect")
    if resume:
        open_run(out)  # to fail before compiling
    else:
        refuse_existing(out)

    percents = {"precision": precision, "gate": gate}
    shares = {name: value / 100 for name, value in percents.items() if value is not None}
    goal = Goal(str(metric), **shares)
    aims = [*(f"--{name}={percents[name]:g}" for name in shares), *[f"--metric={metric}"] * open_ended]
    command = ["pgdrill", *_repeatable(sys.argv[1:])]
    plan = Plan(
        workloads=workloads,
        builds=[],
        passes=chosen,
        seconds=seconds,
        open_ended=open_ended,
        settings=server_settings,
        timeout=timeout,
        keep_perf_data=keep_perf_data,
        slice_seconds=slice_seconds or 0,
        pin=Pin(pin),
        build_settings=build_settings,
        probes=probe or (),
        allow_busy=allow_busy,
    )
    if hosts:
        options = [word for word in plan.options() if not word.startswith("--param=")]
        options += [*aims, f"--timeout={timeout:g}", *["--keep-perf-data"] * keep_perf_data]
        its = list({workload.scenario.name: workload.scenario for workload in workloads}.values())
        job = Job(its, parse_params(param or []), specs, source, options, may_install=yes)
        try:
            run_on_hosts(job, Inventory(hosts), out, share=share, command=command, seed=seed, resume=resume)
        except Unfinished:
            if open_run(out).measurements:
                finish_run(out, form)
            raise
    else:
        compiling = any(spec.needs_compiler for spec in specs)
        ensure_packages(compiling=compiling, tools=tools_for(chosen, probes=bool(probe)), yes=yes)
        plan = replace(plan, builds=provide_builds(specs, source))
        refuse_absent(plan.probes, {build.info.name: build.bindir / "postgres" for build in plan.builds})
        options = [*plan.options(), *aims]
        run_comparison(plan, out, command=command, options=options, goal=goal, seed=seed, resume=resume)
    finish_run(out, form)
    if gate is not None:
        enforce(goal.compare(open_run(out)), goal.metric, gate, "give it a longer --time")


def _repeatable(words: list[str]) -> list[str]:
    """The command line less its --out, which a second run could not use."""
    return [
        word
        for before, word in zip(["", *words], words, strict=False)
        if "--out" not in (before, word.partition("=")[0])
    ]
