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
from pgdrill.benchmark.comparison.retakes import Retake, RetakePolicy, point_label
from pgdrill.benchmark.loads.restarted import RestartedTurns
from pgdrill.benchmark.loads.side import Side
from pgdrill.benchmark.loads.turns import Turn, Turns
from pgdrill.capture.engine import AttachSequence, Recording, attached, counting
from pgdrill.capture.recorder import Setup
from pgdrill.capture.window import Window
from pgdrill.instruments.cpu.sample_rate import affordable_frequency, frequency_for
from pgdrill.instruments.host.meter import UsageMeter
from pgdrill.runs.loads import sum_loads
from pgdrill.runs.names import cell_stem, file_stem
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Capture, Cell, Load, Overhead, Role, Slices
from pgdrill.runs.writer import RunWriter
from pgdrill.system.progress import Task
from pgdrill.system.redaction import redact_settings

StartLoads = Callable[[list[Side], contextlib.ExitStack], list[Turns]]
_MIN_BUSY_CPUS = 0.01


def due_windows(plan: Plan, run: Run, cell: Cell, block: int) -> dict[str, str]:
    """Return the measurements that a cell still lacks in this block: the name of each, by its window's name."""
    due = {}
    for window in plan.windows:
        checked = any(name.endswith(f".{window.name}") for name in run.measurements)
        if window.pausable and block < plan.profiled_blocks:
            due[window.name] = file_stem(cell_stem(cell), window.name, f"block-{block}")
        elif block == 0 and not (window.brief and (checked or cell.build != plan.builds[0].info.name)):
            due[window.name] = file_stem(cell_stem(cell), window.name)
    return {window: name for window, name in due.items() if name not in run.measurements}


@dataclass(eq=False)
class _Trace:
    """A window of one side, and its turns."""

    window: Window
    load: Turns
    recording: Recording
    turns: list[Turn] = field(default_factory=list)


@dataclass
class PointRunner:
    plan: Plan
    writer: RunWriter
    progress: Task
    retakes: RetakePolicy
    block: int
    shuffler: random.Random
    transcript: list[str] = field(default_factory=list)

    def measure(self, sides: list[Side], start_loads: StartLoads, timed: bool) -> list[Slices]:
        """Write the traced windows of the point that the sides have reached, and return its timing."""
        run, call = self.writer.run, sides[0].call
        due = [due_windows(self.plan, run, side.cell, self.block) if call.traced else {} for side in sides]
        if not (timed or any(due)):
            return []
        budget = self.plan.seconds / self.plan.blocks / call.points if timed else 0
        while True:  # `RetakePolicy` asks for only a few retakes, and does so before anything is written.
            with contextlib.suppress(Retake), contextlib.ExitStack() as stack:
                loads, traces = start_loads(sides, stack), []
                for window, (load, names) in itertools.product(self.plan.windows, zip(loads, due, strict=True)):
                    if window.name in names:
                        setup = self._setup(window, load, loads)
                        recording = Recording(window, setup, load.side.cell, run, names[window.name])
                        traces.append(_Trace(window, load, stack.enter_context(contextlib.closing(recording))))
                self._record_unpausable(loads, [trace for trace in traces if not trace.window.pausable])
                self._show(loads, "timing" if timed else traces[0].window.name)
                return self._take_turns(loads, traces, budget)

    def _show(self, loads: list[Turns], step: str) -> None:
        self.progress.update(f"{point_label(loads[0].side.cell)}, block {self.block + 1}: {step}")

    def _seconds(self, window: Window, loads: list[Turns]) -> float:
        """Return a window's length in this block, which is the same for every build."""
        blocks = self.plan.profiled_blocks if window.pausable else 1
        planned = self.plan.window_seconds(window, _fewest_busy_cpus(loads)) / blocks
        return planned if window.brief else max(planned, *(load.min_seconds() for load in loads))

    def _setup(self, window: Window, load: Turns, loads: list[Turns]) -> Setup:
        """Every build is sampled at one frequency, so that sampling disturbs them alike."""
        seconds, samples = self._seconds(window, loads), self.plan.profile_samples / self.plan.profiled_blocks
        limit = affordable_frequency(max(1, *(other.busy_cpus for other in loads)))
        frequency = frequency_for(samples, seconds, _fewest_busy_cpus(loads), limit)
        return Setup(load.side.cluster.target, seconds, self.plan.keep_perf_data, frequency)

    def _record_unpausable(self, loads: list[Turns], traces: list[_Trace]) -> None:
        if not traces:
            return
        sequence = AttachSequence(may_pause_servers=True)
        with contextlib.ExitStack() as stack:
            for load in loads:
                stack.enter_context(load.server_running())
            for window, grouped in itertools.groupby(traces, lambda trace: trace.window):
                self._show(loads, window.name)
                group = [trace for trace in grouped if not _drop_if_needless(trace, traces)]
                for together in [group] if window.counts_only else [[trace] for trace in group]:
                    with sequence.attached([trace.recording for trace in together]):
                        _record(together, self._seconds(window, loads))
            sequence.stop()
        sequence.wait_detached()  # The loads have warmed up again meanwhile.

    def _take_turns(self, loads: list[Turns], traces: list[_Trace], budget: float) -> list[Slices]:
        """Run untraced turns for `budget` seconds a side, with the turns of the pausable windows spread among them."""
        pausable = [trace for trace in traces if trace.window.pausable]
        traced = max((self._seconds(trace.window, loads) for trace in pausable), default=0)
        longest = max((self._seconds(trace.window, loads) for trace in traces), default=0)
        untraced = max(budget or longest, *(load.min_seconds() for load in loads))
        length = max(self.plan.slice_seconds, *(load.turn_seconds(untraced) for load in loads))
        timed_length = length if length < 1 else _stretched(length, untraced)
        traced_length = _stretched(length, traced)
        timed: dict[Turns, list[Turn]] = {load: [] for load in loads}
        restarted = [load for load in loads if budget and isinstance(load, RestartedTurns)]
        connect_only: dict[Turns, Load | None] = {load: load.connect_only() for load in restarted}

        with attached([trace.recording for trace in pausable]):
            working = [trace for trace in pausable if trace.recording.group.recorders]
            meter = UsageMeter([load.side.cgroup for load in loads if load.side.cgroup])
            while True:
                done = min(sum(turn.seconds for turn in turns) for turns in timed.values()) / untraced
                behind = [
                    trace for trace in working if _is_behind(trace.turns, min(done, 1) * traced, traced_length, done)
                ]
                for trace in self.shuffler.sample(behind, len(behind)):
                    trace.turns.append(trace.load.turn(traced_length, counting([trace.recording])))
                if not all(timed.values()) or (1 - done) * untraced >= length / 2:
                    for load in self.shuffler.sample(loads, len(loads)):
                        timed[load].append(load.turn(timed_length))
                elif not behind:
                    break
            usage = meter.read()

        for load, turns in timed.items():
            load.finish(turns)
        if budget:
            self.retakes.check(point_label(loads[0].side.cell), timed, usage)

        sides = []
        for load, turns in timed.items():
            side = Slices(cell=load.side.cell, slices=load.loads(turns), conditions=load.conditions, usage=usage)
            side.start, side.end, side.connect_only = turns[0].start, turns[-1].end, connect_only.get(load)
            side.transaction_times = load.transaction_times(turns)
            side.settings = redact_settings(load.side.cluster.settings)
            sides.append(side)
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
        return sides if budget else []

    def _keep(self, trace: _Trace, capture: Capture, untraced: list[Turn]) -> None:
        load, turns = trace.load, trace.turns
        capture.block, capture.conditions = self.block, load.conditions
        if turns and not trace.window.brief:
            capture.overhead = Overhead(
                traced=sum_loads(load.full_rate_loads(turns)), untraced=sum_loads(load.full_rate_loads(untraced))
            )
        self.writer.run.manifest.load_seconds += sum(turn.seconds for turn in turns)
        self.writer.add(trace.recording.name, capture)
        shared = self.plan.profiled_blocks if trace.window.pausable else 1
        self.progress.update(advance=self.plan.window_seconds(trace.window) / shared)


def _fewest_busy_cpus(loads: list[Turns]) -> float:
    """Return how many CPUs the least busy of the servers keeps busy. Its profile takes the longest."""
    return max(_MIN_BUSY_CPUS, min(load.busy_cpus for load in loads))


def _drop_if_needless(trace: _Trace, traces: list[_Trace]) -> bool:
    """Take the recorders out of a window that would find nothing. Its capture is then empty."""
    earlier = [other.recording.group for other in traces[: traces.index(trace)] if other.load is trace.load]
    recorders = [recorder for group in earlier for recorder in group.recorders]
    if trace.window.is_needless and trace.window.is_needless(recorders):
        trace.recording.group.recorders.clear()
        return True
    return False


def _record(traces: list[_Trace], seconds: float) -> None:
    """Probes are slow to start, so sides that only count share one window, each paused while another runs."""
    working = [trace for trace in traces if trace.recording.group.recorders]
    window = counting([trace.recording for trace in working])
    if working and working[0].window.counts_only:
        with window:
            for trace in working:
                trace.turns.append(trace.load.exact_turn(seconds))
    elif working:
        working[0].turns.append(working[0].load.turn(seconds, window))


def _read(trace: _Trace) -> Capture:
    load = trace.load
    with load.side.reporting_server_crash():
        receipts = load.receipts(trace.turns[0]) if trace.turns and trace.window.needs_receipts else None
        roles: dict[int, Role] = {**dict.fromkeys(load.side.listening_pids(), "listener"), **load.roles()}
        return trace.recording.read(sum_loads(load.loads(trace.turns)) if trace.turns else None, roles, receipts)


def _is_behind(turns: Sequence[Turn], seconds: float, length: float, done: float) -> bool:
    """Tell whether turns fall half a turn short of `seconds`, or have not begun although the timing has."""
    return seconds - sum(turn.seconds for turn in turns) >= length / 2 or (not turns and done > 0)


def _stretched(length: float, total: float) -> float:
    """Lengthen a turn, so that a whole number of them fills `total`."""
    return max(length, total / max(1, int(total / length + 0.01)))
