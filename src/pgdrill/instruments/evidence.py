"""Everything that a run holds about one cell. Instruments derive their figures from this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from pgdrill.profiles.profile import Divisor
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import AnyReading, BuildInfo, Capture, Cell, HostUsage, Load

Unit = Literal["NOTIFY", "transaction"]


@dataclass(frozen=True, eq=False)
class Evidence(ABC):
    """A benchmark and a live server each have a subclass, which says what is known of the load."""

    run: Run
    cell: Cell
    captures: list[Capture]

    @property
    @abstractmethod
    def loads(self) -> list[Load]:
        """The least disturbed loads that were measured."""

    @property
    @abstractmethod
    def untraced_cpu_us(self) -> float | None:
        """The whole server's CPU time for one unit of work, if the load was the same in every window."""

    @property
    @abstractmethod
    def host_usages(self) -> list[HostUsage]:
        """What the host's CPUs did during `loads`."""

    @abstractmethod
    def expected_clients(self, capture: Capture) -> int:
        """Return how many notifiers are connected while a window is under its full load."""

    @abstractmethod
    def work_done(self, loads: Sequence[Load]) -> Divisor | None:
        """Return what to divide a profile of these loads by. With None, the profile is given for each second."""

    @property
    def build(self) -> BuildInfo:
        return self.run.build(self.cell)

    @property
    def traced(self) -> list[Load]:
        return [capture.load for capture in self.captures if capture.load]

    @cached_property
    def unit(self) -> Unit:
        """What costs are counted for."""
        return "NOTIFY" if any(load.notifications for load in [*self.loads, *self.traced]) else "transaction"

    @property
    def main_captures(self) -> list[Capture]:
        """All captures but those that only check a tool."""
        return [capture for capture in self.captures if not any(reading.is_cross_check for reading in capture.readings)]

    def units(self, load: Load) -> float | None:
        return load.notifications if self.unit == "NOTIFY" else load.transactions

    def readings(self, kind: type[AnyReading]) -> list[tuple[AnyReading, Load]]:
        """Return each reading with the load of its own window, which is the only load that it may be divided by."""
        captures = self.captures if kind.is_cross_check else self.main_captures
        loaded = [(capture, capture.load) for capture in captures if capture.load]
        return [(reading, load) for capture, load in loaded for reading in capture.readings_of(kind)]

    def per_unit(self, kind: type[AnyReading], amount: Callable[[AnyReading], float]) -> float | None:
        """Return an amount in these readings for one NOTIFY, or for one transaction where none was sent."""
        return quotient((amount(reading), self.units(load)) for reading, load in self.readings(kind))


def quotient(pairs: Iterable[tuple[float | None, float | None]]) -> float | None:
    """Divide the sum of the numerators by the sum of the denominators. Pairs with an unknown number are left out."""
    known = [(top, bottom) for top, bottom in pairs if top is not None and bottom is not None]
    divisor = sum(bottom for _, bottom in known)
    return sum(top for top, _ in known) / divisor if divisor > 0 else None
