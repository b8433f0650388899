"""Run a twin: first by itself until it is like its server, and then with each fix. This joins the two halves."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from pgdrill.benchmark.comparison.plan import Plan
from pgdrill.benchmark.comparison.run import run_comparison
from pgdrill.benchmark.loads.script import plan_workloads
from pgdrill.benchmark.rehearsal import twin_figures
from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.benchmark.verdicts.gate import Goal
from pgdrill.capture.window import Window
from pgdrill.errors import PgdrillError
from pgdrill.instruments.registry import open_run
from pgdrill.instruments.waits.recorders import CommitLockTimer, WaitSampler
from pgdrill.live.rehearsal import check
from pgdrill.live.rehearsal.fixes import FIXES
from pgdrill.live.rehearsal.observation import Observation
from pgdrill.live.rehearsal.twin import SCRIPT_NAME, Twin
from pgdrill.runs.schema import LoadFigures, Rehearsal
from pgdrill.runs.writer import RunWriter
from pgdrill.summaries import Summary
from pgdrill.system.progress import say
from pgdrill.system.scratch import scratch_folder

_TRIAL_SECONDS = 3
_LOCK_WINDOW = Window("commit-lock", (CommitLockTimer, WaitSampler), pass_name="waits", length=10, alone=True)
_SESSION_BYTES = 2 << 20  # of memory that is not shared


@dataclass
class Rehearser:
    observed: Observation
    plan: Plan  # with the baseline and a build for each fix, and without workloads
    not_tried: dict[str, str]
    command: list[str]
    out: Path

    def run(self) -> None:
        """Write the run into `out`. If the twin differs from its server, that is the run of its last trial."""
        with _limited_cpus(self.observed.figures.cpus or 1):
            self._check_and_measure()

    def _check_and_measure(self) -> None:
        trial = self.out / "trial"
        twin, measured = self._adjust_twin(trial)
        rehearsal = Rehearsal(
            checks=check.compare(self.observed, measured),
            differences=check.other_differences(self.observed, measured),
            is_saturated=twin.is_saturated,
            writers=twin.writers,
            gives_up={build.info.name: FIXES[build.info.name].gives_up for build in self.plan.builds[1:]},
            not_tried=self.not_tried,
        )
        if rehearsal.agrees:
            shutil.rmtree(trial)
            say("The twin is like the server")
            self._measure(twin, replace(self.plan, rehearsal=rehearsal), self.out)
            return
        for path in trial.iterdir():
            path.rename(self.out / path.name)
        trial.rmdir()
        run = open_run(self.out)
        run.manifest.rehearsal = rehearsal
        RunWriter(run).save_manifest()

    def _adjust_twin(self, folder: Path) -> tuple[Twin, LoadFigures]:
        """Return the twin of the last trial, whose run stays in `folder`, and its figures."""
        plan = replace(self.plan, builds=self.plan.builds[:1], build_settings={}, more_windows=[_LOCK_WINDOW])
        plan = replace(plan, seconds=min(plan.seconds, _TRIAL_SECONDS))
        twin = self.observed.twin
        trials: list[tuple[Twin, LoadFigures]] = []
        while True:
            say("Trying the twin again, with an adjustment" if trials else "Checking a twin against the server")
            self._measure(twin, plan, folder)
            measured, ceiling = twin_figures(open_run(folder))
            trials.append((twin, measured))
            better = check.adjusted(self.observed, trials, ceiling)
            if better == twin or len(trials) == check.MAX_TRIALS:
                return twin, measured
            shutil.rmtree(folder)
            twin = better

    def _measure(self, twin: Twin, plan: Plan, out: Path) -> None:
        with scratch_folder() as folder:
            (folder / SCRIPT_NAME).write_text(twin.script())
            plan = replace(plan, workloads=plan_workloads([str(folder / SCRIPT_NAME)], twin.params))
            run_comparison(plan, out, command=self.command, options=plan.options(), goal=Goal("tps"), resumable=False)


@contextlib.contextmanager
def _limited_cpus(count: float) -> Iterator[None]:
    """Keep pgdrill, and so the twin, from using more CPUs than the server had free."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[: max(1, round(count))])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def require_prediction(summary: Summary) -> None:
    assert isinstance(summary, BenchmarkSummary) and summary.rehearsal
    if not summary.rehearsal.agrees:
        raise PgdrillError("no prediction, because the twin is not like the server")
    if not any(prediction.gain.mean for prediction in summary.rehearsal.predictions):
        reasons = (comparison.withheld for comparison in summary.comparisons if comparison.withheld)
        raise PgdrillError(f"no prediction, because {next(reasons, 'nothing was measured')}")


def require_memory(twin: Twin, builds: int) -> None:
    sessions = twin.writers + twin.audience.in_database + twin.audience.elsewhere
    needed, available = sessions * builds * _SESSION_BYTES, psutil.virtual_memory().available
    if needed > available:
        raise PgdrillError(
            f"{builds} servers with {sessions:,} sessions each need about {needed / 2**30:,.1f} GiB, and this host has "
            f"{available / 2**30:,.1f} free. Name fewer fixes with --try, or use a larger machine"
        )
