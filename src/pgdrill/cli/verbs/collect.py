import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pgdrill.cli import options
from pgdrill.errors import UsageError
from pgdrill.tables import Format

_DEFAULT_SECONDS = 12
_DEFAULT_PASSES = "timing,profile,signals,syscalls,waits"
_QUICK_SECONDS = 1.2
_OPEN_ENDED_SECONDS = 120

_TIME_HELP = f"Untraced load on one build, for the average scenario. Default: up to {_DEFAULT_SECONDS}."
_PRECISION_HELP = f"Measure until each interval is this tight, or --time (default {_OPEN_ENDED_SECONDS}) is spent."
_GATE_HELP = "Measure until it is decided whether a build is this much worse, and exit with status 1 if one is."
_SLICE_HELP = "Load each build for at least this long in a turn. The verdict's interval widens."
_PASSES_HELP = f"Default: {_DEFAULT_PASSES}, or timing with --gate. Also: locks, journey, all."
_HOSTS_HELP = "Run on each host of an Ansible inventory, or of a list such as a,b."


def collect(
    scenarios: Annotated[
        list[str] | None,
        Argument(
            metavar="[SCENARIO]...",
            help="Shipped names, or paths of scripts. Default: 1x1 100x1 1x100 100x100 100x100-own. "
            "Also shipped: connections, idle-listeners, insert-notify, large-payload, listen-churn, many-channels, "
            "ordering, rate, slow-listener, sync-standby, trigger, two-databases.",
        ),
    ] = None,
    build: Annotated[
        list[str] | None,
        Option(
            metavar="SPEC",
            help="stock, a shipped patch, or NAME=WHAT: patches joined by +, a folder of patches, a prefix, git:REF or "
            "release:17. The first is the baseline. Default: stock and nolock.",
        ),
    ] = None,
    source: options.SourceOption = None,
    *,
    compiling: options.Compiling,
    param: options.ParamOption = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="[BUILD:]GUC=VALUE", help="A server setting, for every build or for one."),
    ] = None,
    time: Annotated[float | None, Option(metavar="SECONDS", help=_TIME_HELP)] = None,
    quick: Annotated[bool, Option("--quick", help=f"The same passes, briefly: --time {_QUICK_SECONDS}.")] = False,
    precision: Annotated[float | None, Option(metavar="PERCENT", help=_PRECISION_HELP)] = None,
    gate: Annotated[float | None, Option(metavar="PERCENT", help=_GATE_HELP)] = None,
    metric: options.MetricOption = "tps",
    slice_seconds: Annotated[float | None, Option("--slice", metavar="SECONDS", help=_SLICE_HELP)] = None,
    pin: options.PinOption = options.PinChoice.AUTO,
    tcp: options.TcpOption = False,
    allow_busy: options.AllowBusyOption = False,
    passes: Annotated[str | None, Option(metavar="LIST", help=_PASSES_HELP)] = None,
    probe: options.ProbeOption = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="A new run folder. Default: one in results/.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out, given the same options.")] = False,
    yes: options.YesOption = False,
    seed: Annotated[int | None, Option(min=0, max=2**62, metavar="N", help="For the order of turns.")] = None,
    timeout: options.TimeoutOption = 60,
    keep_perf_data: Annotated[
        bool, Option("--keep-perf-data", help="Keep perf.data, which holds the server's stack memory.")
    ] = False,
    hosts: Annotated[str | None, Option(metavar="INVENTORY", help=_HOSTS_HELP)] = None,
    share: Annotated[
        bool, Option("--share", help="With --hosts, deal the scenarios out instead of running all on each.")
    ] = False,
    form: options.FormatOption = Format.TEXT,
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
    from pgdrill.cli.gate import enforce_gate
    from pgdrill.doctor.packages import ensure_packages
    from pgdrill.instruments.functions.recorder import function_windows, refuse_absent
    from pgdrill.instruments.registry import open_run, parse_passes, tools_for
    from pgdrill.postgres.builds.provide import provide_builds
    from pgdrill.postgres.builds.specs import parse_specs
    from pgdrill.runs.writer import default_folder, refuse_existing

    options.require_positive({"--time": time, "--precision": precision, "--slice": slice_seconds, "--timeout": timeout})
    options.require_percentage("--gate", gate)
    open_ended = precision is not None or gate is not None
    default_seconds = _OPEN_ENDED_SECONDS if open_ended else _DEFAULT_SECONDS
    seconds = time or (_QUICK_SECONDS if quick else default_seconds)
    if slice_seconds and seconds < 2 * slice_seconds:
        raise UsageError(f"--slice {slice_seconds:g} needs --time {2 * slice_seconds:g} or more, for two blocks")
    if not hosts:
        options.require_cores(pin)
    default_passes = _DEFAULT_PASSES if gate is None else "timing"
    pass_names = parse_passes(default_passes if passes is None else passes)
    function_windows(probe or [])  # to fail before compiling
    params = parse_params(param or [])
    workloads = plan_workloads(scenarios or [], params)
    specs = (parse_host_specs if hosts else parse_specs)(build or ["stock", "nolock"])
    server_settings, build_settings = parse_build_settings(settings or [], [spec.name for spec in specs])
    if open_ended and (len(specs) < 2 or "timing" not in pass_names):
        raise UsageError(f"{'--precision' if precision else '--gate'} needs the timing pass, and two builds to compare")
    if share and not hosts:
        raise UsageError("--share needs --hosts")
    if resume and not out:
        raise UsageError("--resume needs --out, to name the run")
    out = out or default_folder("collect")
    if resume:
        open_run(out)  # to fail before compiling
    else:
        refuse_existing(out, resumable=True)

    percents = {name: value for name, value in (("precision", precision), ("gate", gate)) if value is not None}
    goal = Goal(str(metric), **{name: percent / 100 for name, percent in percents.items()})
    goal_options = [f"--{name}={percent:g}" for name, percent in percents.items()]
    if open_ended:
        goal_options.append(f"--metric={metric}")
    command = ["pgdrill", *options.without_out(sys.argv[1:])]
    plan = Plan(
        workloads=workloads,
        builds=[],
        passes=pass_names,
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
        build_options=compiling.parse(),
        tcp=tcp,
        default_time=not (time or quick or open_ended),
    )
    if hosts:
        forwarded = [word for word in plan.options() if not word.startswith("--param=")]
        forwarded += [*goal_options, f"--timeout={timeout:g}"]
        if keep_perf_data:
            forwarded.append("--keep-perf-data")
        scenarios_by_name = {workload.scenario.name: workload.scenario for workload in workloads}
        job = Job(list(scenarios_by_name.values()), params, specs, source, forwarded, may_install=yes)
        try:
            run_on_hosts(job, Inventory(hosts), out, share=share, command=command, seed=seed, resume=resume)
        except Unfinished:
            if open_run(out).measurements:
                finish_run(out, form)
            raise
    else:
        to_compile = plan.build_options if any(spec.needs_compiler for spec in specs) else None
        ensure_packages(compiling=to_compile, tools=tools_for(pass_names, probes=bool(probe)), yes=yes)
        plan = replace(plan, builds=provide_builds(specs, source, plan.build_options))
        refuse_absent(plan.probes, {build.info.name: build.bindir / "postgres" for build in plan.builds})
        recorded = [*plan.options(), *goal_options]
        run_comparison(plan, out, command=command, options=recorded, goal=goal, seed=seed, resume=resume)
    finish_run(out, form)
    if gate is not None:
        enforce_gate(goal.compare(open_run(out)), goal.metric, gate, "give it a longer --time")
