"""Measure one workload on every build: timing in alternating slices, then each traced pass."""

import contextlib
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from pgdrill.builds.build import Build
from pgdrill.collect.collectors.base import Recording
from pgdrill.collect.passes import Take
from pgdrill.collect.plan import Plan
from pgdrill.collect.scenario.driver import Driver, Pace
from pgdrill.collect.scenario.script import Workload
from pgdrill.collect.scenario.session import Bench, ConnectionLimit, Needs, Reconfigure, Session, start_session
from pgdrill.collect.target import Roles
from pgdrill.errors import PgdrillError
from pgdrill.runs.names import cell_label, cell_stem, file_stem, workload_label, workload_stem
from pgdrill.runs.schema import Block, Capture, Load, Notice, Slices
from pgdrill.runs.writer import RunWriter
from pgdrill.system.progress import Task

_CONNECT_ONLY_BLOCKS = 3  # what connecting costs is measured in this many


@dataclass
class Campaign:
    plan: Plan
    bench: Bench
    workload: Workload
    writer: RunWriter
    progress: Task
    needs: Needs = field(default_factory=Needs)
    paces: dict[str, Pace] = field(default_factory=dict)

    def time_block(self, number: int) -> None:
        name = workload_stem(self.workload.scenario.name, self.workload.params, f"block-{number}")
        if name not in self.writer.run.measurements:
            self._configured(lambda: self._block(number, name))

    def trace(self, build: Build) -> None:
        self._configured(lambda: self._traced_passes(build))

    def _configured(self, attempt: Callable[[], None]) -> None:
        while True:
            with contextlib.suppress(Reconfigure):
                return attempt()

    def _block(self, number: int, name: str) -> None:
        shuffler = random.Random(f"{self.writer.run.manifest.seed} {name}")
        block = Block(number=number, sides=[])
        transcript: list[str] = []
        with contextlib.ExitStack() as stack:
            sessions = [
                stack.enter_context(start_session(self.bench, self.workload, self.needs, build))
                for build in shuffler.sample(self.plan.builds, len(self.plan.builds))
            ]
            try:
                while self._advance_together(sessions):
                    block.sides += self._alternate(sessions, number, shuffler, transcript)
            except ConnectionLimit as limit:
                if not block.sides:
                    raise
                for side in block.sides[-len(sessions) :]:
                    side.warnings.append(Notice("connection-limit", f"The scenario stopped after this point: {limit}."))
        self.writer.save(f"raw/{name}.txt", "\n\n".join(transcript) + "\n")
        self.writer.add(name, block)

    def _advance_together(self, sessions: list[Session]) -> bool:
        points = [session.cell.params if session.advance() else None for session in sessions]
        if any(point != points[0] for point in points):
            raise PgdrillError(f"scenario {self.workload.label} did not measure the same points on every build")
        return points[0] is not None

    def _alternate(
        self, sessions: list[Session], number: int, shuffler: random.Random, transcript: list[str]
    ) -> list[Slices]:
        call, cell = sessions[0].call, sessions[0].cell
        assert call
        self.progress.update(f"{workload_label(cell.scenario, cell.params)}: timing, block {number + 1}")
        sides = []
        for session in sessions:
            driver = self._driver(session)
            side = Slices(cell=session.cell, slices=[], settings=session.cluster.settings)
            if number < _CONNECT_ONLY_BLOCKS:
                side.connect_only = driver.connect_only()
            sides.append((driver, side))

        budget = self.plan.seconds / self.plan.blocks / call.points
        shortest = (max(driver.slice_seconds, min(driver.faithful_seconds, budget)) for driver, _ in sides)
        seconds = max(self.plan.slice_seconds, *shortest)
        rounds = max(1, int(budget / seconds + 0.01))
        if seconds >= 1:
            seconds = max(seconds, budget / rounds)
        for _ in range(rounds):
            for driver, side in shuffler.sample(sides, len(sides)):
                side.slices.append(driver.run(seconds, check=True))
                transcript.append(f"# {cell_stem(side.cell)}\n{driver.transcript[-1]}")
            self.progress.update(advance=budget / rounds * len(sides))
        self.writer.run.manifest.load_seconds += sum(driver.load_seconds for driver, _ in sides)
        return [side for _, side in sides]

    def _traced_passes(self, build: Build) -> None:
        measured = False
        with start_session(self.bench, self.workload, self.needs, build) as session:
            try:
                while session.advance():
                    measured = True
                    if session.call and session.call.traced:
                        self._windows(session)
            except ConnectionLimit:
                if not measured:
                    raise

    def _windows(self, session: Session) -> None:
        """Each window's tools start while the last one's results are read. Nothing else runs during a window."""
        cell = session.cell
        baseline = cell.build == self.plan.builds[0].info.name
        named = {file_stem(cell_stem(cell), window.name): window for window in self.plan.windows}
        # A brief window checks a tool and not a build, so once is enough.
        due = {n: w for n, w in named.items() if n not in self.writer.run.measurements and (baseline or not w.brief)}
        if not due:
            return
        driver, last = self._driver(session), None
        with session.blaming_the_server(), contextlib.ExitStack() as stack:
            for name, window in due.items():
                self.progress.update(f"{cell_label(cell)}: {window.name}")
                planned = self.plan.window_seconds(window)
                seconds = planned if window.brief else max(planned, driver.slice_seconds)
                capture = Capture(cell=cell, pass_name=window.pass_name, load=None)
                recording = Recording(
                    session.cluster.target, self.writer, name, capture, seconds, self.plan.keep_perf_data
                )
                take = stack.enter_context(contextlib.closing(Take(window, recording)))
                take.launch()
                self._keep(last, driver)
                take.record(partial(_observe, driver, seconds))
                last = take
                self.progress.update(advance=planned)
            self._keep(last, driver)

    def _keep(self, take: Take | None, driver: Driver) -> None:
        if take:
            self.writer.run.manifest.load_seconds += driver.load_seconds
            driver.load_seconds = 0
            self.writer.add(take.recording.name, take.read())

    def _driver(self, session: Session) -> Driver:
        key = cell_stem(session.cell)
        driver = Driver.warmed_up(session, self.paces.get(key))
        self.paces[key] = driver.pace
        return driver


def _observe(driver: Driver, seconds: float) -> tuple[Load, Roles]:
    return driver.run(seconds), driver.roles
