"""Carry out a plan, into a run folder."""

import contextlib
import secrets
import shutil
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from pgdrill import __version__
from pgdrill.collect.campaign import Campaign
from pgdrill.collect.client.program import client_program
from pgdrill.collect.cluster import data_template
from pgdrill.collect.company import another_run
from pgdrill.collect.host import describe_host, tool_versions
from pgdrill.collect.plan import Plan
from pgdrill.collect.scenario.script import Workload
from pgdrill.collect.scenario.session import Bench
from pgdrill.errors import PgdrillError
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Manifest, Notice
from pgdrill.runs.writer import RunWriter, write_run
from pgdrill.system import progress
from pgdrill.system.process import run

_COMPANY = Notice("concurrent-run", "Another pgdrill was loading this host at the same time, so timings are disturbed.")

PreciseEnough = Callable[[Run, Workload], bool]
"""Judging intervals is the job of analysis, so the caller lends it."""


def run_study(
    plan: Plan, out: Path, *, command: list[str], seed: int | None, resume: bool, precise_enough: PreciseEnough
) -> None:
    tools = _tools_folder(plan)
    client = client_program(tools)
    pgbench = run([tools / "pgbench" if tools else "pgbench", "--version"]).stdout.strip()
    manifest = Manifest(
        kind="collect",
        pgdrill=__version__,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        command=command,
        host=describe_host(),
        tools={**tool_versions(), "pgbench": pgbench.removeprefix("pgbench (PostgreSQL) ")},
        builds=[build.info for build in plan.builds],
        scenarios=list({workload.scenario.name: workload.scenario.info for workload in plan.workloads}.values()),
        passes=plan.passes,
        settings=plan.settings,
        seed=secrets.randbelow(10**9) if seed is None else seed,
        plan=plan.digest(),
    )
    with write_run(out, manifest, resume=resume) as writer, contextlib.ExitStack() as stack:
        try:
            templates = {build.info.name: stack.enter_context(data_template(build)) for build in plan.builds}
            _measure(plan, Bench(client, tools, templates, plan.settings, plan.timeout), writer, precise_enough)
        except BaseException as error:
            if finished := len(writer.run.measurements):
                error.add_note(f"Finished measurements ({finished}) are kept. To go on, add: --out {out} --resume")
            raise


def _measure(plan: Plan, bench: Bench, writer: RunWriter, precise_enough: PreciseEnough) -> None:
    timing = "timing" in plan.passes
    each = (timing * plan.seconds + sum(map(plan.window_seconds, plan.windows))) * len(plan.builds)
    names = ", ".join(build.info.name for build in plan.builds)
    with progress.task(f"Measuring {names} into {writer.run.path}", each * len(plan.workloads)) as task:
        for index, workload in enumerate(plan.workloads):
            task.done = index * each
            campaign = Campaign(plan, bench, workload, writer, task)
            for number in range(plan.blocks if timing else 0):
                if plan.precision and number >= plan.fewest_blocks and precise_enough(writer.run, workload):
                    break
                _note_company(writer.run.manifest)
                campaign.time_block(number)
            for build in plan.builds if plan.windows else []:
                campaign.trace(build)


def _note_company(manifest: Manifest) -> None:
    if _COMPANY not in manifest.warnings and another_run():
        manifest.warnings.append(_COMPANY)
        progress.warn(_COMPANY.text)


def _tools_folder(plan: Plan) -> Path | None:
    """Every build is loaded by one pgbench: the newest, since those before 14 time connecting differently."""
    for build in sorted(plan.builds, key=lambda build: -build.info.major):
        if shutil.which("pgbench", path=build.bindir):
            return build.bindir
    if not shutil.which("pgbench"):
        raise PgdrillError("no build has pgbench, and none is on PATH: install PostgreSQL's contrib programs")
    return None
