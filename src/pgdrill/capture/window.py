"""A window: a span of time in which some recorders run together."""

from collections.abc import Callable
from dataclasses import dataclass

from pgdrill.capture.recorder import Recorder, Setup


@dataclass(frozen=True)
class Window:
    name: str
    """Tells it from every other window, in file names."""
    recorders: tuple[Callable[[Setup], Recorder], ...] = ()
    """They are started and read in this order, so put perf and bcc's tools last."""
    pass_name: str = ""
    """The registry fills this in for the windows of a `Pass`."""
    brief: bool = False
    """Whether it checks a tool and not a build. A little load is then enough, once in a run."""
    counts_only: bool = False
    """Whether it times nothing, so that the load may be paused during part of it."""
    needs_receipts: bool = False
    alone: bool = False
    """Whether all other probes must be detached meanwhile, because their cost would be part of its times."""

    @property
    def tags(self) -> list[str]:
        return [tag for recorder in self.recorders for tag in getattr(recorder, "tags", ())]

    @property
    def pausable(self) -> bool:
        return all(getattr(recorder, "pausable", False) for recorder in self.recorders)
