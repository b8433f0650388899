"""The blocks of one workload. In each, every build has a fresh server, and they take turns at each `measure`."""

import contextlib
import copy
import random
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from msgspec.structs import replace

from pgdrill.benchmark.comparison.inputs import Inputs
from pgdrill.benchmark.comparison.plan import Plan
from pgdrill.benchmark.comparison.point import PointRunner, due_windows
from pgdrill.benchmark.comparison.retakes import RetakePolicy, point_label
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
from pgdrill.benchmark.loads.traits import LoadTraits, learn_traits
from pgdrill.benchmark.loads.turns import Turns
from pgdrill.errors import PgdrillError
from pgdrill.instruments.host.busy import total_usage
from pgdrill.postgres.builds.build import Build
from pgdrill.runs.names import cell_stem, workload_stem
from pgdrill.runs.schema import Block, Notice
from pgdrill.runs.writer import RunWriter
from pgdrill.system.progress import Task

_SLOW_DISK = "its disk is slowed by the clock, which runs on during a pause"


@dataclass
class Blocks:
    plan: Plan
    testbed: Testbed
    workload: Workload
    writer: RunWriter
    progress: Task
    retakes: RetakePolicy
    inputs: Inputs
    needs: ServerRequirements = field(default_factory=ServerRequirements)
    traits_by_cell: dict[str, LoadTraits] = field(default_factory=dict)
    pause_failure: str = ""  # why no load of this workload may be paused, once an attempt has failed

    def take(self, number: int) -> None:
        """Measure whatever of this block the run does not have yet, and again any earlier one that is outdated."""
        self._complete(number)
        block_seconds = self.plan.seconds / self.plan.blocks * len(self.plan.builds)
        while outdated := [earlier for earlier in range(number) if self._is_outdated(earlier)]:
            self.progress.done = max(0, self.progress.done - len(outdated) * block_seconds)
            for earlier in outdated:
                self._complete(earlier)

    def taken(self) -> list[Block]:
        """Return the timed blocks that the run has, up to the first that is missing."""
        blocks: list[Block] = []
        while isinstance(block := self.writer.run.measurements.get(self._name(len(blocks))), Block):
            blocks.append(block)
        return blocks

    def _complete(self, number: int) -> None:
        name = self._name(number)
        timed = "timing" in self.plan.passes and (name not in self.writer.run.measurements or self._is_outdated(number))
        while timed or self._has_windows_due(number):
            try:
                self._run_script(number, name, timed)
                return
            except RestartWithNewSettings:
                pass
            except LoadCannotPause as error:
                self.pause_failure = str(error)

    def _name(self, number: int) -> str:
        return workload_stem(self.workload.scenario.name, self.workload.params, f"block-{number}")

    def _is_outdated(self, number: int) -> bool:
        """Tell whether a block took short turns at a point that has since been found to need long ones."""
        block = self.writer.run.measurements.get(self._name(number))
        return isinstance(block, Block) and any(
            side.conditions.method == "steady" and not side.conditions.long_turns
            for side in block.sides
            if point_label(side.cell) in self.retakes.long_turns
        )

    def _has_windows_due(self, number: int) -> bool:
        """Only running the script tells its points, so a block without timing is known by those measured before."""
        run, scenario, params = self.writer.run, self.workload.scenario.name, self.workload.params
        cells = [cell for cell in run.cells() if cell.scenario == scenario and params.items() <= cell.params.items()]
        if "timing" in self.plan.passes and (traced := [cell for cell in cells if run.captures(cell)]):
            cells = [replace(cell, build=build.info.name) for cell in traced for build in self.plan.builds]
            return any(due_windows(self.plan, run, cell, number) for cell in cells)
        return any(number < (self.plan.profiled_blocks if window.pausable else 1) for window in self.plan.windows)

    def _run_script(self, number: int, name: str, timed: bool) -> None:
        """Run the scenario's script on a fresh server of each build, and measure each of its points."""
        run, builds = self.writer.run, self.plan.builds
        shuffler = random.Random(f"{run.manifest.seed} {name}")
        runner = PointRunner(self.plan, self.writer, self.progress, self.retakes, number, shuffler)
        block, measured = Block(number=number, sides=[]), False
        # Each build is started first as often as any other, since that can be worth a percent or two.
        first = (random.Random(run.manifest.seed).randrange(len(builds)) + number) % len(builds)
        with contextlib.ExitStack() as stack:
            # A process is told when the thread that started it ends, so the threads have to outlive the servers.
            threads = stack.enter_context(ThreadPoolExecutor(len(builds)))
            sides = self._start_sides(builds[first:] + builds[:first], threads, stack)
            self._note_plain_settings(sides)
            try:
                while self._advance_together(sides, threads):
                    self.inputs.keep_measured(sides[0])
                    measured = True
                    block.sides += runner.measure(sides, self._start_loads, timed)
            except ConnectionLimit as limit:
                if not measured:
                    raise
                for side in block.sides[-len(sides) :]:
                    side.warnings.append(Notice("connection-limit", f"The scenario stopped after this point: {limit}."))
        self.inputs.keep_opened()
        if timed:
            self.writer.save(f"raw/{name}.txt", "\n\n".join(runner.transcript) + "\n")
            # The builds of one point share their turns' span, so the host's usage in that span counts once.
            blocks = [kept for kept in (run.measurements | {name: block}).values() if isinstance(kept, Block)]
            usages = [side.usage for kept in blocks for side in kept.sides[:: len(builds)] if side.usage]
            run.manifest.usage = total_usage(usages) if usages else None
            self.writer.add(name, block)

    def _start_sides(self, builds: list[Build], threads: Executor, resources: contextlib.ExitStack) -> list[Side]:
        """Start the builds' servers at the same time. Closing `resources` stops them."""
        starting, by_side = [], [resources.enter_context(contextlib.ExitStack()) for _ in builds]
        resources.push(lambda error, *_: None if error else _close_together(by_side, threads))
        try:
            for build, own_resources in zip(builds, by_side, strict=True):
                side = start_side(self.testbed, self.workload, self.needs, build)
                starting.append(threads.submit(own_resources.enter_context, side))
            return [future.result() for future in starting]
        finally:
            wait(starting)  # Even after an error or an interrupt, nothing may start once the clean-up has begun.

    def _note_plain_settings(self, sides: list[Side]) -> None:
        """`share` shows the values of these settings, and hides the others."""
        manifest = self.writer.run.manifest
        for side in sides:
            if names := self.testbed.settings_of(side.cluster.name).keys() - set(manifest.plain_settings):
                manifest.plain_settings = sorted({*manifest.plain_settings, *side.cluster.plain_settings(names)})

    def _advance_together(self, sides: list[Side], threads: Executor) -> bool:
        points = list(threads.map(lambda side: side.cell.params if side.advance() else None, sides))
        if any(point != points[0] for point in points):
            raise PgdrillError(f"scenario {self.workload.label} did not measure the same points on every build")
        return points[0] is not None

    def _start_loads(self, sides: list[Side], resources: contextlib.ExitStack) -> list[Turns]:
        """All builds are loaded in the same way, and are expected to deliver what the baseline does.

        A build with other settings gets a census of its own, because a setting may be what turns a trigger off.
        """
        baseline = next(side for side in sides if side.cluster.name == self.plan.builds[0].info.name)
        if cell_stem(baseline.cell) not in self.traits_by_cell:
            traits = learn_traits(baseline)
            base_settings = self.testbed.settings_of(baseline.cluster.name)
            for side in sides:
                is_alike = self.testbed.settings_of(side.cluster.name) == base_settings
                self.traits_by_cell[cell_stem(side.cell)] = copy.copy(traits) if is_alike else learn_traits(side)
        all_traits = [self.traits_by_cell[cell_stem(side.cell)] for side in sides]
        pin = self.plan.pin_for(self.workload, sides[0].call.at)
        reason = next(filter(None, [self.pause_failure, *(traits.no_pause_reason for traits in all_traits)]), "")
        if self.needs.disk:
            self.retakes.long_turns.setdefault(point_label(baseline.cell), _SLOW_DISK)
        why_long = self.retakes.long_turns.get(point_label(baseline.cell), "")
        return [
            RestartedTurns(side, traits, replace(place(side, pin), reason=reason, throttled=traits.throttled))
            if reason
            else SteadyTurns(side, traits, pin, resources, why_long)
            for side, traits in zip(sides, all_traits, strict=True)
        ]


def _close_together(stacks: list[contextlib.ExitStack], threads: Executor) -> None:
    for closing in [threads.submit(stack.pop_all().close) for stack in stacks]:
        closing.result()
