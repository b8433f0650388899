"""Measure one point of a scenario in one block: which side runs when, and under which tracer.

Windows that cannot be paused come first, a turn each. Then timing and the profile share the same short turns.
"""

import contextlib
import itertools
import random
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from pgdrill.benchmark.comparison.plan import Plan
from pgdrill.benchmark.comparison.retakes import RetakePolicy
from pgdrill.benchmark.loads.restarted import RestartedTurns
from pgdrill.benchmark.loads.side import Side
from pgdrill.benchmark.loads.turns import Turn, Turns
from pgdrill.capture.engine import AttachSequence, Recording, attached, counting
from pgdrill.capture.recorder import Setup
from pgdrill.capture.window import Window
from pgdrill.instruments.host.meter import UsageMeter
from pgdrill.runs.loads import combined
from pgdrill.runs.names import cell_stem, file_stem
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Capture, Cell, Overhead, Role, Slices
from pgdrill.runs.writer import RunWriter
from pgdrill.system.progress import Task
from pgdrill.system.redaction import redact_settings

StartLoads = Callable[[list[Side], contextlib.ExitStack], list[Turns]]


def due_windows(plan: Plan, run: Run, cell: Cell, block: int) -> dict[str, Window]:
    """By the name of the measurement."""
    due = {}
    for window in plan.windows:
        checked = any(name.endswith(f".{window.name}") for name in run.measurements)
        if window.pausable and block < plan.profiled_blocks:
            due[file_stem(cell_stem(cell), window.name, f"block-{block}")] = window
        elif block == 0 and not (window.brief and (checked or cell.build != plan.builds[0].info.name)):
            due[file_stem(cell_stem(cell), window.name)] = window
    return {name: window for name, window in due.items() if name not in run.measurements}


@dataclass
class _Traced:
    """A window of one side, and its turns."""

    window: Window
    load: Turns
    recording: Recording
    turns: list[Turn] = field(default_factory=list)


@dataclass
class Point:
    plan: Plan
    writer: RunWriter
    progress: Task
    retakes: RetakePolicy
    label: str
    """Names the scenario and its parameters."""
    block: int
    shuffler: random.Random
    transcript: list[str] = field(default_factory=list)

    def measure(self, sides: list[Side], start: StartLoads, timed: bool) -> list[Slices]:
        """Writes the traced windows, and returns the timing. If it raises Retake, it has written nothing."""
        call = sides[0].call
        assert call
        due = {side.cluster.name: due_windows(self.plan, self.writer.run, side.cell, self.block) for side in sides}
        windows = [
            window
            for window in self.plan.windows
            if any(window.name == one.name for its in due.values() for one in its.values())
        ]
        windows = windows if call.traced else []
        if not (timed or windows):
            return []
        with contextlib.ExitStack() as stack:
            loads = start(sides, stack)
            traces = self._traces(windows, loads, due, stack)
            self._one_by_one(loads, [trace for trace in traces if not trace.window.pausable])
            self._show("timing" if timed else windows[0].name)
            budget = self.plan.seconds / self.plan.blocks / call.points if timed else 0
            return self._in_turns(loads, traces, budget)

    def _show(self, step: str) -> None:
        self.progress.update(f"{self.label}, block {self.block + 1}: {step}")

    def _traces(
        self, windows: list[Window], loads: list[Turns], due: dict[str, dict[str, Window]], stack: contextlib.ExitStack
    ) -> list[_Traced]:
        traces = []
        for window, load in itertools.product(windows, loads):
            side, seconds, keep = load.side, self._seconds(window, loads), self.plan.keep_perf_data
            for name in (name for name, wanted in due[side.cluster.name].items() if wanted.name == window.name):
                recording = Recording(
                    window, Setup(side.cluster.target, seconds, keep), side.cell, self.writer.run, name
                )
                traces.append(_Traced(window, load, stack.enter_context(contextlib.closing(recording))))
        return traces

    def _seconds(self, window: Window, loads: list[Turns]) -> float:
        planned = self.plan.window_seconds(window) / (self.plan.profiled_blocks if window.pausable else 1)
        return planned if window.brief else max(planned, *(load.least_seconds() for load in loads))

    def _one_by_one(self, loads: list[Turns], traces: list[_Traced]) -> None:
        sequence = AttachSequence()
        with contextlib.ExitStack() as stack:
            for load in loads if traces else []:
                stack.enter_context(load.awake())
            for window, grouped in itertools.groupby(traces, lambda trace: trace.window):
                self._show(window.name)
                group = list(grouped)
                for together in [group] if window.counts_only else [[trace] for trace in group]:
                    with sequence.attached([trace.recording for trace in together]):
                        _record(together, self._seconds(window, loads))
            sequence.wait_detached()

    def _in_turns(self, loads: list[Turns], traces: list[_Traced], budget: float) -> list[Slices]:
        """Untraced turns for `budget` seconds a side, with the turns of the pausable windows spread among them."""
        pausable = [trace for trace in traces if trace.window.pausable]
        traced = max((self._seconds(trace.window, loads) for trace in pausable), default=0)
        longest = max((self._seconds(trace.window, loads) for trace in traces), default=0)
        untraced = max(budget or longest, *(load.least_seconds() for load in loads))
        length = max(self.plan.slice_seconds, *(load.turn_seconds(untraced) for load in loads))
        timed: dict[Turns, list[Turn]] = {load: [] for load in loads}
        sides = {
            load: Slices(cell=load.side.cell, slices=[], settings=redact_settings(load.side.cluster.settings))
            for load in loads
        }
        for load in loads if budget else []:
            sides[load].connect_only = load.connect_only() if isinstance(load, RestartedTurns) else None

        with attached([trace.recording for trace in pausable]):
            working = [trace for trace in pausable if trace.recording.group.recorders]
            meter = UsageMeter([load.side.cgroup for load in loads if load.side.cgroup])
            while True:
                done = min(sum(turn.seconds for turn in turns) for turns in timed.values()) / untraced
                behind = [trace for trace in working if _wants_more(trace.turns, min(done, 1) * traced, length, done)]
                for trace in self.shuffler.sample(behind, len(behind)):
                    trace.turns.append(trace.load.turn(_fitted(length, traced), counting([trace.recording])))
                if not all(timed.values()) or (1 - done) * untraced >= length / 2:
                    for load in self.shuffler.sample(loads, len(loads)):
                        timed[load].append(load.turn(_fitted(length, untraced)))
                elif not behind:
                    break
            usage = meter.read()

        for load, turns in timed.items():
            load.finish(turns)
        if budget:
            self.retakes.check(self.label, timed, usage)

        for load, turns in timed.items():
            sides[load].slices, sides[load].conditions = load.loads(turns), load.conditions
            sides[load].start, sides[load].end, sides[load].usage = turns[0].start, turns[-1].end, usage
            self.transcript += [f"# {cell_stem(load.side.cell)}\n{text}" for text in load.transcript]
            self.writer.run.manifest.load_seconds += sum(turn.seconds for turn in turns)
        order = sorted((turn.start, load.side.cluster.name) for load, turns in timed.items() for turn in turns)
        self.transcript.append(f"Order of turns: {' '.join(name for _, name in order)}")
        with ThreadPoolExecutor() as pool:  # most of the time goes in waiting for perf
            profiles = {trace.recording: pool.submit(_read, trace) for trace in pausable}
            for trace in traces:
                capture = profiles[trace.recording].result() if trace.recording in profiles else _read(trace)
                self._keep(trace, capture, timed[trace.load])
        self.progress.update(advance=budget * len(loads))
        return list(sides.values()) if budget else []

    def _keep(self, trace: _Traced, capture: Capture, untraced: list[Turn]) -> None:
        load, turns = trace.load, trace.turns
        capture.block, capture.conditions = self.block, load.conditions
        if turns and not trace.window.brief:
            capture.overhead = Overhead(traced=combined(load.paces(turns)), untraced=combined(load.paces(untraced)))
        self.writer.run.manifest.load_seconds += sum(turn.seconds for turn in turns)
        self.writer.add(trace.recording.name, capture)
        shared = self.plan.profiled_blocks if trace.window.pausable else 1
        self.progress.update(advance=self.plan.window_seconds(trace.window) / shared)


def _record(traces: list[_Traced], seconds: float) -> None:
    """Sides that only count do so behind one gate, each standing while another runs: probes are slow to start."""
    working = [trace for trace in traces if trace.recording.group.recorders]
    window = counting([trace.recording for trace in working])
    if working and working[0].window.counts_only:
        with window:
            for trace in working:
                trace.turns.append(trace.load.exact_turn(seconds))
    elif working:
        working[0].turns.append(working[0].load.turn(seconds, window))


def _read(trace: _Traced) -> Capture:
    load = trace.load
    with load.side.reporting_server_crash():
        receipts = load.receipts(trace.turns[0]) if trace.turns and trace.window.needs_receipts else None
        roles: dict[int, Role] = {**dict.fromkeys(load.side.listening_pids(), "listener"), **load.roles()}
        return trace.recording.read(combined(load.loads(trace.turns)) if trace.turns else None, roles, receipts)


def _wants_more(turns: Sequence[Turn], seconds: float, length: float, done: float) -> bool:
    return seconds - sum(turn.seconds for turn in turns) >= length / 2 or (not turns and done > 0)


def _fitted(length: float, total: float) -> float:
    """A long turn is stretched to fill its share of the time."""
    return length if length < 1 else max(length, total / max(1, int(total / length + 0.01)))
