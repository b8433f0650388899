"""The list of instruments. Whatever is listed here serves `collect`, `attach`, `watch` and every report."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from pgdrill.capture.window import Window
from pgdrill.errors import UsageError
from pgdrill.instruments.base import Instrument
from pgdrill.instruments.bill.readings import Counts
from pgdrill.runs.reader import Run, read_run
from pgdrill.runs.schema import Reading

# Passes are taken in this order. Tables come in the opposite order, so that the most specialised one leads.
_FOLDERS = (
    "host", "sessions", "sources", "traffic", "cpu", "signals", "syscalls", "waits", "locks", "functions", "journey",
)  # fmt: skip
INSTRUMENTS: list[Instrument] = [import_module(f"{__package__}.{folder}.instrument").INSTRUMENT for folder in _FOLDERS]
_INSTRUMENT_READINGS = [kind for instrument in INSTRUMENTS for kind in instrument.readings]
READING_TYPES: tuple[type[Reading], ...] = (Counts, *_INSTRUMENT_READINGS)
TRACED_PASSES = {traced.name: traced for instrument in INSTRUMENTS for traced in instrument.passes}
PASSES = ("timing", *TRACED_PASSES)


def open_run(path: Path) -> Run:
    return read_run(path, READING_TYPES)


def parse_passes(text: str) -> list[str]:
    """Return the passes that a value of `--passes` names, in the order in which they are taken."""
    names = {name.strip() for name in text.split(",")}
    if unknown := names - {*PASSES, "all"}:
        raise UsageError(f"--passes: there is no pass {min(unknown)!r}. Choose from {','.join(PASSES)}, or say all")
    return [name for name in PASSES if names & {name, "all"}]


def windows_of(passes: Sequence[str]) -> list[Window]:
    """Return the windows of these passes. A window that two of them share is taken once."""
    traced = [TRACED_PASSES[name] for name in passes if name in TRACED_PASSES]
    windows = (replace(window, pass_name=owner.name) for owner in traced for window in owner.windows)
    return list({window.name: window for window in windows}.values())


def tools_for(passes: Iterable[str], *, probes: bool = False) -> set[str]:
    """Return the programs that these passes need. With `probes`, add those that `--probe` needs."""
    tools = {tool for name in passes if name in TRACED_PASSES for tool in TRACED_PASSES[name].tools}
    return tools | {"bpftrace", "addr2line"} if probes else tools
