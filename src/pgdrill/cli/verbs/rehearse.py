import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from pgdrill.cli import options
from pgdrill.errors import UsageError
from pgdrill.tables import Format

_TRY_HELP = "Of no-notify, batch, async-commit, one-listener and upgrade. Default: each that applies."
_BUILD_HELP = "The server's PostgreSQL: a prefix, or release:15. Default: that release as installed, or else compiled."
_SOURCE_HELP = "What to upgrade to: release:18, a prefix, a tarball, a folder or a git checkout."


def rehearse(
    path: options.RunArgument,
    fixes: Annotated[list[str] | None, Option("--try", metavar="FIX,...", help=_TRY_HELP)] = None,
    build: Annotated[str | None, Option(metavar="WHAT", help=_BUILD_HELP)] = None,
    source: Annotated[str | None, Option(metavar="SRC", help=_SOURCE_HELP)] = None,
    time: Annotated[float, Option(metavar="SECONDS", help="Of load at each ceiling.")] = 12,
    out: Annotated[Path | None, Option(metavar="DIR", help="A new run folder. Default: one in results/.")] = None,
    print_only: Annotated[bool, Option("--print", help="Print the twin's scenario, and run nothing.")] = False,
    beside_server: Annotated[
        bool, Option("--beside-server", help="Load this host although the server that was attached to runs on it.")
    ] = False,
    allow_busy: options.AllowBusyOption = False,
    yes: options.YesOption = False,
    form: options.FormatOption = Format.TEXT,
) -> None:
    """Try fixes on a throwaway twin of an attach or an incident, and tell what each would gain."""
    from pgdrill.benchmark.comparison.plan import Plan
    from pgdrill.benchmark.loads.placement import Pin
    from pgdrill.cli.finish import finish_run
    from pgdrill.cli.rehearsal import Rehearser, require_memory, require_prediction
    from pgdrill.doctor.packages import ensure_packages
    from pgdrill.instruments.registry import open_run
    from pgdrill.live.rehearsal.builds import baseline_spec, provide_twin_builds, upgrade_spec
    from pgdrill.live.rehearsal.fixes import FIXES, UPGRADE, choose_fixes, parse_fixes
    from pgdrill.live.rehearsal.neighbours import refuse_beside_server
    from pgdrill.live.rehearsal.observation import observe
    from pgdrill.postgres.builds.recipe import NO_OPTIONS
    from pgdrill.runs.writer import default_folder, refuse_existing

    options.require_positive({"--time": time})
    asked = parse_fixes(fixes or [])
    if source and asked and UPGRADE not in asked:
        raise UsageError("--source is what to upgrade to, so --try must name upgrade")
    attach = open_run(path)
    observed = observe(attach)
    if print_only:
        print(observed.twin.script(), end="")
        return
    chosen, not_tried = choose_fixes(asked, observed.twin)
    baseline, upgrade = baseline_spec(build, observed.twin.major), None
    if UPGRADE in chosen:
        upgrade = upgrade_spec(source, observed.twin.major, may_compile=bool(asked))
        if not upgrade:
            chosen.remove(UPGRADE)
            not_tried[UPGRADE] = "no newer release is installed. To compile one, add --source release:18 or its source"
    if not beside_server:
        refuse_beside_server(attach.manifest)
    out = out or default_folder("rehearse")
    refuse_existing(out)
    require_memory(observed.twin, 1 + len(chosen))

    compiles = baseline.needs_compiler or bool(upgrade and upgrade.needs_compiler)
    ensure_packages(compiling=NO_OPTIONS if compiles else None, tools=["bpftrace"], yes=yes)
    plan = Plan(
        workloads=[],
        builds=provide_twin_builds(baseline, chosen, upgrade, source, observed.twin.major),
        passes=["timing"],
        seconds=time,
        open_ended=False,
        settings={},
        timeout=60,
        pin=Pin.NONE,
        build_settings={name: FIXES[name].settings for name in chosen},
        allow_busy=allow_busy,
    )
    Rehearser(observed, plan, not_tried, ["pgdrill", *options.without_out(sys.argv[1:])], out).run()
    require_prediction(finish_run(out, form))
