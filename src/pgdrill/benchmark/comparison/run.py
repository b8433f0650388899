"""Carry out a plan, into a run folder."""

import contextlib
import itertools
import os
import secrets
import shutil
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import psutil
from msgspec.structs import replace

from pgdrill import __version__
from pgdrill.benchmark.comparison.allocation import Standing, next_workload, standing
from pgdrill.benchmark.comparison.blocks import Blocks
from pgdrill.benchmark.comparison.inputs import Inputs, edited_files, keep_excerpts, refuse_changed_inputs
from pgdrill.benchmark.comparison.plan import Plan
from pgdrill.benchmark.comparison.retakes import RetakePolicy
from pgdrill.benchmark.loads.client.program import client_program
from pgdrill.benchmark.loads.script import Scenario
from pgdrill.benchmark.loads.side import Testbed
from pgdrill.benchmark.verdicts.gate import Goal
from pgdrill.errors import PgdrillError
from pgdrill.instruments.host.machine import describe_host, tool_versions
from pgdrill.instruments.registry import READING_TYPES, open_run
from pgdrill.postgres.builds.build import BuildFailed
from pgdrill.postgres.builds.clients import clients_differ
from pgdrill.postgres.servers.cluster import data_template
from pgdrill.postgres.servers.tcp import tcp_settings
from pgdrill.runs.schema import Manifest, Notice
from pgdrill.runs.writer import RunWriter, resume_run, write_run
from pgdrill.system import progress
from pgdrill.system.process import run
from pgdrill.system.redaction import redact_settings, redact_word
from pgdrill.system.text import printable

_LOADING_COMMANDS = {("pgdrill", "collect"), ("pgdrill", "rehearse")}
_OVERLAP = Notice("concurrent-run", "Another pgdrill was loading this host at the same time, so timings are disturbed.")


def run_comparison(
    plan: Plan,
    out: Path,
    *,
    command: list[str],
    options: list[str],
    goal: Goal,
    seed: int | None = None,
    resume: bool = False,
    resumable: bool = True,
) -> None:
    """`resumable` says whether the command has `--resume`."""
    tools = _tools_folder(plan)
    client = client_program(tools)
    pgbench = run([tools / "pgbench" if tools else "pgbench", "--version"]).stdout.strip()
    scenarios = {workload.scenario.name: workload.scenario for workload in plan.workloads}.values()
    settings = {build: redact_settings(values) for build, values in plan.build_settings.items()}
    manifest = replace(
        new_manifest(command, scenarios, seed, plan.digest(options)),
        options=list(map(redact_word, options)),
        folder=printable(str(Path.cwd())),
        tools={**tool_versions(), "pgbench": pgbench.removeprefix("pgbench (PostgreSQL) ")},
        builds=[replace(build.info, settings=settings.get(build.info.name, {})) for build in plan.builds],
        passes=plan.passes,
        settings=redact_settings(plan.settings),
        own_clients=clients_differ(plan.builds),
        allow_busy=plan.allow_busy,
        rehearsal=plan.rehearsal,
    )
    if resume:
        refuse_changed_inputs(open_run(out).manifest, manifest, out)
    writing = resume_run(out, manifest, READING_TYPES) if resume else write_run(out, manifest)
    with writing as writer, contextlib.ExitStack() as stack:
        try:
            inputs = stack.enter_context(contextlib.closing(Inputs(writer, scenarios, plan.builds)))
            templates = {build.info.name: stack.enter_context(data_template(build)) for build in plan.builds}
            testbed = Testbed(
                client=client,
                tools=tools,
                templates=templates,
                settings=plan.settings,
                timeout=plan.timeout,
                build_settings=plan.build_settings,
                own_clients=manifest.own_clients,
                default_settings=tcp_settings(tls=_can_use_tls(plan)) if plan.tcp else {},
            )
            _measure(plan, testbed, writer, inputs, goal)
            keep_excerpts(writer, plan.builds)
            if edited := edited_files(writer.run.manifest):
                text = f"{', '.join(edited)} changed during the run, so its blocks may differ in load."
                writer.run.manifest.warnings.append(Notice("inputs-changed", text))
        except BaseException as error:
            if resumable and (finished := len(writer.run.measurements)):
                error.add_note(f"Finished measurements ({finished}) are kept. To go on, add: --out {out} --resume")
            raise


def new_manifest(command: list[str], scenarios: Iterable[Scenario], seed: int | None, digest: str) -> Manifest:
    """Return the part of a manifest that is the same for a run on this host and for one with `--hosts`."""
    return Manifest(
        kind="collect",
        pgdrill=__version__,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        command=[printable(redact_word(word)) for word in command],
        host=describe_host(),
        scenarios=[scenario.info for scenario in scenarios],
        seed=secrets.randbelow(10**9) if seed is None else seed,
        plan=digest,
    )


def _can_use_tls(plan: Plan) -> bool:
    """TLS costs time, so the builds of one run either all use it, or none does."""
    lacking = [build.info.name for build in plan.builds if not build.info.tls]
    if lacking and len(lacking) < len(plan.builds):
        progress.say(f"No build uses TLS, because {', '.join(lacking)} cannot. To compile a build with it: --with ssl")
    return not lacking


def _measure(plan: Plan, testbed: Testbed, writer: RunWriter, inputs: Inputs, goal: Goal) -> None:
    timing_seconds = plan.seconds if "timing" in plan.passes else 0
    workload_seconds = (timing_seconds + sum(map(plan.window_seconds, plan.windows))) * len(plan.builds)
    names = ", ".join(build.info.name for build in plan.builds)
    with progress.task(f"Measuring {names} into {writer.run.path}", workload_seconds * len(plan.workloads)) as task:
        retakes = RetakePolicy(writer.run)
        workloads = [Blocks(plan, testbed, workload, writer, task, retakes, inputs) for workload in plan.workloads]
        if plan.open_ended:
            _measure_until_goal(workloads, goal, workload_seconds)
        else:
            _measure_for_set_time(plan, workloads, goal)


def _measure_until_goal(workloads: list[Blocks], goal: Goal, workload_seconds: float) -> None:
    # An interval allows for all of the run's comparisons, and only running a script tells its points.
    for blocks in workloads:
        blocks.take(0)
    for index, blocks in enumerate(workloads):
        blocks.progress.done = index * workload_seconds
        for number in range(blocks.plan.blocks):
            if _show_status(blocks, goal):
                break
            _take(blocks, number)


def _measure_for_set_time(plan: Plan, workloads: list[Blocks], goal: Goal) -> None:
    is_timed = "timing" in plan.passes
    for blocks in workloads:
        for number in range(plan.first_blocks if is_timed else plan.profiled_blocks):
            _show_status(blocks, goal)
            _take(blocks, number)
    if not is_timed:
        return

    def standing_of(blocks: Blocks) -> Standing:
        return standing(blocks.writer.run, blocks.workload, blocks.taken(), goal.metric)

    for blocks in workloads:  # A run that is resumed may have stopped while it took blocks again in long turns.
        blocks.take(len(blocks.taken()) - 1)
    standings = list(map(standing_of, workloads))
    # A run of one scenario is short anyway, and its other metrics need the blocks.
    may_end_early = plan.default_time and len(workloads) > 1
    while (index := next_workload(standings, plan.blocks, may_end_early=may_end_early)) is not None:
        _show_status(workloads[index], goal)
        _take(workloads[index], standings[index].blocks)
        standings[index] = standing_of(workloads[index])


def _show_status(blocks: Blocks, goal: Goal) -> bool:
    """Show a workload's estimate so far, and return whether it meets the goal."""
    blocks.progress.note, is_met = goal.status(blocks.writer.run, blocks.workload.scenario.name, blocks.workload.params)
    return is_met


def _take(blocks: Blocks, number: int) -> None:
    warnings = blocks.writer.run.manifest.warnings
    if _OVERLAP not in warnings and _is_another_run_active():
        warnings.append(_OVERLAP)
        progress.warn(_OVERLAP.text)
    blocks.take(number)


def _is_another_run_active() -> bool:
    """Look for another pgdrill with a load. Two runs also compete for the disk, which CPU time does not show."""
    own_pids = {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}  # One parent may be sudo.
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.pid not in own_pids and process.name().startswith(("python", "pgdrill")):
                words = [word.rpartition("/")[2] for word in process.cmdline()]
                runs_elsewhere = any(word.partition("=")[0] == "--hosts" for word in process.cmdline())
                if _LOADING_COMMANDS.intersection(itertools.pairwise(words)) and not runs_elsewhere:
                    return True
    return False


def _tools_folder(plan: Plan) -> Path | None:
    """Return the folder with the newest pgbench, since those before 14 time connecting differently.

    Scripts run its programs with pgdrill's own rights, so it is never that of a patched build.
    """
    for build in sorted(plan.builds, key=lambda build: (-build.info.major, bool(build.unpatched))):
        with contextlib.suppress(BuildFailed):
            bindir = (build.unpatched() if build.unpatched else build).bindir
            if shutil.which("pgbench", path=bindir):
                return bindir
    if not shutil.which("pgbench"):
        raise PgdrillError("no build has pgbench, and none is on PATH: install PostgreSQL's contrib programs")
    return None
