"""Take a window of a server with some collectors. Every experiment records through this."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from pgdrill.capture import gate
from pgdrill.capture.recorder import Collector, Receipt, Recording
from pgdrill.capture.tracer import Died, NotAttached
from pgdrill.errors import Unavailable
from pgdrill.postgres.servers.target import Roles, Target
from pgdrill.runs.bounds import drop_impossible
from pgdrill.runs.schema import Capture, Cell, Counts, Load, Notice
from pgdrill.runs.writer import RunWriter


@dataclass(frozen=True)
class Window:
    """Collectors that run together. They are readied and read in this order, so perf and bcc's tools go last."""

    pass_name: str
    name: str
    """Tells it from every other window, in file names."""
    collectors: tuple[Callable[[Recording], Collector], ...]
    brief: bool = False
    """It checks a tool and not a build, so a little load is enough, once in a run."""
    counts_only: bool = False
    """It times nothing, so the load may stand still during part of it."""
    needs_receipts: bool = False
    alone: bool = False
    """No other probe may be attached meanwhile, because its cost would be part of the times."""

    @property
    def tags(self) -> list[str]:
        return [tag for make in self.collectors for tag in getattr(make, "tags", ())]

    @property
    def pausable(self) -> bool:
        return all(getattr(make, "pausable", False) for make in self.collectors)


class Take:
    """One window of one server. `attached` and `counting` drive it, and `read` ends it."""

    def __init__(
        self,
        window: Window,
        target: Target,
        cell: Cell,
        writer: RunWriter,
        name: str,
        *,
        seconds: float,
        keep_perf_data: bool = False,
    ) -> None:
        self.name = name
        self._manifest = writer.run.manifest
        self.capture = Capture(cell=cell, pass_name=window.pass_name, load=None)
        self.collectors: list[Collector] = []
        """Those that are still at work."""
        self._resources = contextlib.ExitStack()
        for make in window.collectors:
            own = Capture(cell=cell, pass_name=window.pass_name, load=None)
            self.collectors.append(make(Recording(target, writer, name, own, seconds, keep_perf_data)))
            self._resources.enter_context(self.collectors[-1].resources)

    def close(self) -> None:
        self._resources.close()

    def step(self, action: Callable[[Collector], None]) -> None:
        for collector in list(self.collectors):
            try:
                action(collector)
            except Unavailable as error:
                if isinstance(error, NotAttached):
                    self._warn("probe-not-attached", error)
                self._drop(collector, error)

    def last_step(self, action: Callable[[Collector], None]) -> None:
        """The window is over, so one tracer's failure need not cost the others' readings."""

        def spared(collector: Collector) -> None:
            try:
                action(collector)
            except Died as error:
                self._warn("tracer-died", error)
                raise Unavailable(str(error)) from error

        self.step(spared)

    def read(self, load: Load | None, roles: Roles, receipts: Sequence[Receipt] | None = None) -> Capture:
        """`load` is what the server did while it was being counted."""
        capture, known = self.capture, dict(roles)
        capture.load = load

        def read_one(collector: Collector) -> None:
            own = collector.recording
            own.capture.load, own.capture.readings = load, [*map(replace, capture.readings), *own.capture.readings]
            own.roles.update(known)
            own.receipts = receipts
            found = list(collector.read() or ())
            known.update(own.roles)
            capture.not_measured |= own.capture.not_measured
            capture.warnings += own.capture.warnings + [item for item in found if isinstance(item, Notice)]
            new = [item for item in found if not isinstance(item, Notice)]
            replaced = {type(reading) for reading in new} - {Counts}
            capture.readings = [reading for reading in own.capture.readings if type(reading) not in replaced] + new

        self.last_step(read_one)
        self.close()
        drop_impossible(capture, self._manifest)
        return capture

    def _warn(self, warning_id: str, error: Exception) -> None:
        self.capture.warnings.append(Notice(warning_id, str(error).partition("\n")[0].rstrip(":") + "."))

    def _drop(self, collector: Collector, error: Unavailable) -> None:
        self.capture.not_measured.update(dict.fromkeys(collector.tags, str(error)))
        self.capture.warnings += collector.recording.capture.warnings
        self.collectors.remove(collector)
        collector.resources.close()


class Relay:
    """Takes whose tools are attached one group after another.

    The kernel takes up to a second to detach a probe, and uses no CPU for it, so the next group is started meanwhile.
    """

    def __init__(self) -> None:
        self._leaving: Sequence[Take] = ()

    @contextlib.contextmanager
    def attached(self, takes: Sequence[Take]) -> Iterator[None]:
        """Within the block these tools are attached, and no others. Call it from the main thread."""
        for take in takes:
            take.step(lambda collector: collector.launch())
        self.wait_detached()
        for take in takes:
            take.step(lambda collector: collector.wait_ready())
        with _watched(takes):
            yield
        for take in takes:
            take.step(lambda collector: collector.stop())
        self._leaving = takes

    def wait_detached(self) -> None:
        for take in self._leaving:
            take.last_step(lambda collector: collector.wait_stopped())
        self._leaving = ()


@contextlib.contextmanager
def attached(takes: Sequence[Take]) -> Iterator[None]:
    """Within the block the tools are attached, and after it they are gone. Call it from the main thread."""
    relay = Relay()
    with relay.attached(takes):
        yield
    relay.wait_detached()


@contextlib.contextmanager
def counting(takes: Sequence[Take]) -> Iterator[None]:
    """Open the window. All probes share one gate, so all takes that have an attached probe must open together."""
    for take in takes:
        take.step(lambda collector: collector.begin())
    start = time.time()
    gate.toggle()
    yield
    gate.toggle()
    end = time.time()
    for take in takes:
        take.step(lambda collector: collector.end())
        take.capture.start, take.capture.end = take.capture.start or start, end


@contextlib.contextmanager
def _watched(takes: Sequence[Take]) -> Iterator[None]:
    """Raise as soon as a tracer dies, rather than at the end of a window that may last minutes."""

    def check() -> None:
        for take in takes:
            for collector in take.collectors:
                collector.check()

    checking = False

    def check_unless_checking(*_: object) -> None:
        """After a failure the flag stays set, so that the next signal cannot interrupt the clean-up."""
        nonlocal checking
        if not checking:
            checking = True
            check()
            checking = False

    previous = signal.getsignal(signal.SIGCHLD)
    try:
        signal.signal(signal.SIGCHLD, check_unless_checking)
        check_unless_checking()
        yield
        check()
    finally:
        signal.signal(signal.SIGCHLD, previous)
