"""The blocks of one workload. In each, every build has a fresh server, and they take turns at each `measure`."""

import contextlib
import copy
import random
from dataclasses import dataclass, field

from msgspec.structs import replace

from pgdrill.benchmark.comparison.inputs import Inputs
from pgdrill.benchmark.comparison.plan import Plan
from pgdrill.benchmark.comparison.point import Point, due_windows
from pgdrill.benchmark.comparison.retakes import Retake, RetakePolicy
from pgdrill.benchmark.loads.pace import Pace, learn_pace
from pgdrill.benchmark.loads.placement import place
from pgdrill.benchmark.loads.restarted import RestartedTurns
from pgdrill.benchmark.loads.script import Workload
from pgdrill.benchmark.loads.side import (
    ConnectionLimit,
    RestartWithNewSettings,
    ServerRequirements,
    Side,
    Testbed,
    start_side,
)
from pgdrill.benchmark.loads.steady import LoadCannotPause, SteadyTurns
from pgdrill.benchmark.loads.turns import Turns
from pgdrill.errors import PgdrillError
from pgdrill.instruments.host.busy import total_usage
from pgdrill.postgres.builds.build import Build
from pgdrill.runs.names import cell_stem, workload_label, workload_stem
from pgdrill.runs.schema import Block, Cell, Notice, Slices
from pgdrill.runs.writer import RunWriter
from pgdrill.system.progress import Task


@dataclass
class Blocks:
    plan: Plan
    bench: Testbed
    workload: Workload
    writer: RunWriter
    progress: Task
    retakes: RetakePolicy
    inputs: Inputs
    needs: ServerRequirements = field(default_factory=ServerRequirements)
    paces: dict[str, Pace] = field(default_factory=dict)
    unsteady: str = ""
    """Why no load of this workload may be paused, once trying has shown it."""

    def take(self, number: int) -> None:
        """Measure whatever of this block the run does not have yet, and again any earlier one that is outdated."""
        self._complete(number)
        while outdated := [earlier for earlier in range(number) if self._is_outdated(earlier)]:
            self._complete(outdated[0])

    def _complete(self, number: int) -> None:
        name = self._name(number)
        timed = "timing" in self.plan.passes and (name not in self.writer.run.measurements or self._is_outdated(number))
        while timed or self._windows_due(number):
            try:
                return self._take(number, name, timed)
            except RestartWithNewSettings:
                pass
            except LoadCannotPause as error:
                self.unsteady = str(error)
        return None

    def _name(self, number: int) -> str:
        return workload_stem(self.workload.scenario.name, self.workload.params, f"block-{number}")

    def _is_outdated(self, number: int) -> bool:
        """Whether it took short turns at a point that has since been found to need long ones."""
        block = self.writer.run.measurements.get(self._name(number))
        return isinstance(block, Block) and any(
            side.conditions.method == "steady" and not side.conditions.long_turns
            for side in block.sides
            if _label(side.cell) in self.retakes.long_turns
        )

    def _windows_due(self, number: int) -> bool:
        """Only running the script tells its points, so a block without timing is known by those measured before."""
        run, workload = self.writer.run, self.workload
        cells = [
            cell
            for cell in run.cells()
            if cell.scenario == workload.scenario.name and workload.params.items() <= cell.params.items()
        ]
        if "timing" in self.plan.passes and (traced := [cell for cell in cells if run.captures(cell)]):
            cells = [replace(cell, build=build.info.name) for cell in traced for build in self.plan.builds]
            return any(due_windows(self.plan, run, cell, number) for cell in cells)
        return any(number < (self.plan.profiled_blocks if one.pausable else 1) for one in self.plan.windows)

    def _take(self, number: int, name: str, timed: bool) -> None:
        shuffler = random.Random(f"{self.writer.run.manifest.seed} {name}")
        block, measured = Block(number=number, sides=[]), False
        transcript: list[str] = []
        with contextlib.ExitStack() as stack:
            sides = [
                stack.enter_context(start_side(self.bench, self.workload, self.needs, build))
                for build in self._starting_order(number)
            ]
            self._note_plain_settings(sides)
            try:
                while self._advance_together(sides):
                    self.inputs.keep_measured(sides[0])
                    measured = True
                    point = Point(
                        self.plan, self.writer, self.progress, self.retakes, _label(sides[0].cell), number, shuffler
                    )
                    block.sides += self._measure(point, sides, timed)
                    transcript += point.transcript
            except ConnectionLimit as limit:
                if not measured:
                    raise
                for side in block.sides[-len(sides) :]:
                    side.warnings.append(Notice("connection-limit", f"The scenario stopped after this point: {limit}."))
        self.inputs.keep_opened()
        if timed:
            self.writer.save(f"raw/{name}.txt", "\n\n".join(transcript) + "\n")
            self._add_block(name, block)

    def _add_block(self, name: str, block: Block) -> None:
        """The builds of one point share their turns' span, so the host's usage in it counts once."""
        run = self.writer.run
        blocks = [kept for kept in (run.measurements | {name: block}).values() if isinstance(kept, Block)]
        usages = [side.usage for kept in blocks for side in kept.sides[:: len(self.plan.builds)] if side.usage]
        run.manifest.usage = total_usage(usages) if usages else None
        self.writer.add(name, block)

    def _note_plain_settings(self, sides: list[Side]) -> None:
        """`share` shows the values of these settings, and hides the others."""
        manifest = self.writer.run.manifest
        for side in sides:
            if names := self.bench.settings_of(side.cluster.name).keys() - set(manifest.plain_settings):
                manifest.plain_settings = sorted({*manifest.plain_settings, *side.cluster.plain_settings(names)})

    def _measure(self, point: Point, sides: list[Side], timed: bool) -> list[Slices]:
        """`RetakePolicy` asks for only a few, so this ends."""
        while True:
            with contextlib.suppress(Retake):
                return point.measure(sides, self._start_loads, timed)

    def _starting_order(self, number: int) -> list[Build]:
        """Each build is started first as often as any other, since that can be worth a percent or two."""
        builds = self.plan.builds
        first = (random.Random(self.writer.run.manifest.seed).randrange(len(builds)) + number) % len(builds)
        return builds[first:] + builds[:first]

    def _advance_together(self, sides: list[Side]) -> bool:
        points = [side.cell.params if side.advance() else None for side in sides]
        if any(point != points[0] for point in points):
            raise PgdrillError(f"scenario {self.workload.label} did not measure the same points on every build")
        return points[0] is not None

    def _start_loads(self, sides: list[Side], resources: contextlib.ExitStack) -> list[Turns]:
        """All builds are loaded in the same way, and are expected to deliver what the baseline does."""
        baseline = next(side for side in sides if side.cluster.name == self.plan.builds[0].info.name)
        if cell_stem(baseline.cell) not in self.paces:
            pace = learn_pace(baseline)
            self.paces |= {cell_stem(side.cell): copy.copy(pace) for side in sides}
        paces = [self.paces[cell_stem(side.cell)] for side in sides]
        assert sides[0].call
        pin = self.plan.pin_for(self.workload, sides[0].call.at)
        reason = self.unsteady or next((pace.unsteady for pace in paces if pace.unsteady), "")
        why_long = self.retakes.long_turns.get(_label(baseline.cell), "")
        return [
            RestartedTurns(side, pace, replace(place(side, pin), reason=reason, throttled=pace.throttled))
            if reason
            else SteadyTurns(side, pace, pin, resources, why_long)
            for side, pace in zip(sides, paces, strict=True)
        ]


def _label(cell: Cell) -> str:
    return workload_label(cell.scenario, cell.params)
