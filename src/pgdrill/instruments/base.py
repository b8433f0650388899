"""What an instrument is. docs/architecture.md shows how to add one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pgdrill.capture.window import Window
from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.result import Result, ResultPart
from pgdrill.instruments.tables import Section
from pgdrill.runs.schema import Notice, Reading


@dataclass(frozen=True)
class Pass:
    """The windows that one name in `--passes` stands for."""

    name: str
    windows: tuple[Window, ...]
    tools: tuple[str, ...] = ("bpftrace",)  # the programs that it needs, by their names in doctor/packages.py
    live_cost: str = ""  # what it does that can halve a server's throughput; `attach` warns with these words


def _nothing(*_: object) -> tuple[()]:
    return ()


@dataclass(frozen=True)
class Instrument:
    readings: tuple[type[Reading], ...] = ()
    passes: tuple[Pass, ...] = ()
    parts: tuple[ResultPart[Any], ...] = ()
    warnings: Callable[[Result, Evidence], Iterable[Notice]] = _nothing  # the reasons to doubt its figures
    # Each figure that is missing although its reading was taken, with the reason.
    gaps: Callable[[Result, Evidence], Iterable[tuple[str, str]]] = _nothing
    sections: Callable[[Sequence[Result]], Iterable[Section]] = _nothing  # its tables, for all results of a run
