"""Carry out a plan, into a run folder."""

import contextlib
import secrets
import shutil
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from pgdrill import __version__
from pgdrill.benchmark.comparison.blocks import Blocks
from pgdrill.benchmark.comparison.excerpts import keep_excerpts
from pgdrill.benchmark.comparison.inputs import Inputs, edited_input_warnings, refuse_changed_inputs
from pgdrill.benchmark.comparison.other_runs import other_run_pid
from pgdrill.benchmark.comparison.plan import Plan
from pgdrill.benchmark.comparison.retakes import RetakePolicy
from pgdrill.benchmark.loads.client.program import client_program
from pgdrill.benchmark.loads.side import Testbed
from pgdrill.benchmark.verdicts.goal import Goal
from pgdrill.errors import PgdrillError
from pgdrill.instruments.host.machine import describe_host, tool_versions
from pgdrill.instruments.registry import READING_TYPES, open_run
from pgdrill.postgres.builds.build import BuildFailed
from pgdrill.postgres.builds.clients import clients_differ
from pgdrill.postgres.servers.cluster import data_template
from pgdrill.runs.schema import Manifest, Notice
from pgdrill.runs.writer import RunWriter, resume_run, write_run
from pgdrill.system import progress
from pgdrill.system.process import run
from pgdrill.system.redaction import redact_settings, redact_word
from pgdrill.system.text import printable

_COMPANY = Notice("concurrent-run", "Another pgdrill was loading this host at the same time, so timings are disturbed.")


def run_comparison(
    plan: Plan,
    out: Path,
    *,
    command: list[str],
    options: list[str],
    goal: Goal,
    seed: int | None = None,
    resume: bool = False,
) -> None:
    tools = _tools_folder(plan)
    client = client_program(tools)
    pgbench = run([tools / "pgbench" if tools else "pgbench", "--version"]).stdout.strip()
    manifest = Manifest(
        kind="collect",
        pgdrill=__version__,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        command=[printable(redact_word(word)) for word in command],
        options=list(map(redact_word, options)),
        folder=printable(str(Path.cwd())),
        host=describe_host(),
        tools={**tool_versions(), "pgbench": pgbench.removeprefix("pgbench (PostgreSQL) ")},
        builds=[
            replace(build.info, settings=redact_settings(plan.build_settings.get(build.info.name, {})))
            for build in plan.builds
        ],
        scenarios=list({workload.scenario.name: workload.scenario.info for workload in plan.workloads}.values()),
        passes=plan.passes,
        settings=redact_settings(plan.settings),
        seed=secrets.randbelow(10**9) if seed is None else seed,
        own_clients=clients_differ(plan.builds),
        allow_busy=plan.allow_busy,
        plan=plan.digest(options),
    )
    if resume:
        refuse_changed_inputs(open_run(out).manifest, manifest, out)
    writing = resume_run(out, manifest, READING_TYPES) if resume else write_run(out, manifest)
    with writing as writer, contextlib.ExitStack() as stack:
        try:
            scenarios = {workload.scenario.name: workload.scenario for workload in plan.workloads}
            inputs = stack.enter_context(contextlib.closing(Inputs(writer, list(scenarios.values()), plan.builds)))
            templates = {build.info.name: stack.enter_context(data_template(build)) for build in plan.builds}
            bench = Testbed(
                client, tools, templates, plan.settings, plan.timeout, plan.build_settings, manifest.own_clients
            )
            _measure(plan, bench, writer, inputs, goal)
            keep_excerpts(writer, plan.builds)
            writer.run.manifest.warnings += edited_input_warnings(writer.run.manifest)
        except BaseException as error:
            if finished := len(writer.run.measurements):
                error.add_note(f"Finished measurements ({finished}) are kept. To go on, add: --out {out} --resume")
            raise


def _measure(plan: Plan, bench: Testbed, writer: RunWriter, inputs: Inputs, goal: Goal) -> None:
    timing = "timing" in plan.passes
    each = (timing * plan.seconds + sum(map(plan.window_seconds, plan.windows))) * len(plan.builds)
    names = ", ".join(build.info.name for build in plan.builds)
    with progress.task(f"Measuring {names} into {writer.run.path}", each * len(plan.workloads)) as task:
        retakes = RetakePolicy.of(writer.run)
        workloads = [Blocks(plan, bench, workload, writer, task, retakes, inputs) for workload in plan.workloads]
        if plan.open_ended:
            # An interval allows for all of the run's comparisons, and only running a script tells its points.
            for blocks in workloads:
                blocks.take(0)
        for index, blocks in enumerate(workloads):
            task.done = index * each
            for number in range(plan.blocks if timing else plan.profiled_blocks):
                task.note, enough = goal.standing(writer.run, blocks.workload.scenario.name, blocks.workload.params)
                if enough:
                    break
                _note_company(writer.run.manifest)
                blocks.take(number)


def _note_company(manifest: Manifest) -> None:
    """Two runs also compete for the disk, which the host's CPU time does not show."""
    if _COMPANY not in manifest.warnings and other_run_pid():
        manifest.warnings.append(_COMPANY)
        progress.warn(_COMPANY.text)


def _tools_folder(plan: Plan) -> Path | None:
    """The folder with the newest pgbench, since those before 14 time connecting differently.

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
