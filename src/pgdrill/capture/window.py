"""A window: a span of time in which some recorders run together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pgdrill.capture.recorder import Recorder, Setup


@dataclass(frozen=True)
class Window:
    name: str  # unique, since file names hold it
    recorders: tuple[Callable[[Setup], Recorder], ...] = ()  # started and read in order: put perf and bcc's tools last
    pass_name: str = ""  # The registry fills this in for the windows of a `Pass`.
    brief: bool = False  # whether it checks a tool and not a build, so that a little load is enough, once in a run
    counts_only: bool = False  # whether it times nothing, so that the load may be paused during part of it
    needs_receipts: bool = False
    length: float = 1  # in a benchmark, as a multiple of the usual length of its kind of window
    alone: bool = False  # whether all other probes must be detached, because their cost would be part of its times
    # A benchmark leaves the window out if this says so, given the recorders of the server's earlier windows.
    is_needless: Callable[[Sequence[Recorder]], bool] | None = None

    @property
    def tags(self) -> list[str]:
        return [tag for recorder in self.recorders for tag in getattr(recorder, "tags", ())]

    @property
    def pausable(self) -> bool:
        return all(getattr(recorder, "pausable", False) for recorder in self.recorders)
