"""Open a run folder."""

import functools
import operator
import os
import re
import types
from dataclasses import dataclass
from pathlib import Path

import msgspec

from pgdrill.errors import PgdrillError
from pgdrill.runs import schema
from pgdrill.runs.bounds import drop_impossible
from pgdrill.runs.files import write_file
from pgdrill.runs.schema import Block, BuildInfo, Capture, Cell, Manifest, Measurement, Notice, Part, Reading, Slices

MANIFEST = "manifest.json"
MEASUREMENTS = "measurements"

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_NEGATIVE = re.compile(r"[:,\[]\s*-[1-9][\d.]*+(?![eE]-)")  # a difference of two clocks may be a little below 0


class _Versioned(msgspec.Struct):
    format: int


@dataclass
class Run:
    path: Path
    manifest: Manifest
    measurements: dict[str, Measurement]
    damage: list[Notice]  # about measurements that the manifest lists, but that are missing or unreadable

    @property
    def warnings(self) -> list[Notice]:
        """The warnings about the run as a whole."""
        warnings = [*self.damage, *self.manifest.warnings]
        if not self.manifest.complete:
            cause = self.manifest.failure or "it was killed, or is still running"
            warnings.insert(0, Notice("incomplete-run", f"The run did not finish: {cause}."))
        return warnings

    def cells(self) -> list[Cell]:
        """Return every measured cell: workloads in the order that they ran, and builds in the manifest's."""
        workloads: dict[tuple[object, ...], dict[str, Cell]] = {}
        for item in self.measurements.values():
            for cell in [side.cell for side in item.sides] if isinstance(item, Block) else [item.cell]:
                workloads.setdefault((cell.scenario, *cell.params.items()), {})[cell.build] = cell
        builds = [build.name for build in self.manifest.builds]
        return [cells[build] for cells in workloads.values() for build in builds if build in cells]

    def part(self, cell: Cell) -> Part | None:
        """In a run on many hosts, return the part that measured this cell."""
        parts = (part for part in self.manifest.parts if cell.scenario in part.scenarios and part.builds)
        return next((part for part in parts if part.name == cell.params.get(schema.HOST)), None)

    def build(self, cell: Cell) -> BuildInfo:
        return next(build for build in (self.part(cell) or self.manifest).builds if build.name == cell.build)

    def blocks(self, cell: Cell) -> dict[int, Slices]:
        """Return a cell's untraced slices, by block number."""
        blocks = (item for item in self.measurements.values() if isinstance(item, Block))
        return {block.number: side for block in blocks for side in block.sides if side.cell == cell}

    def captures(self, cell: Cell) -> list[Capture]:
        return [item for item in self.measurements.values() if isinstance(item, Capture) and item.cell == cell]

    def file(self, relative: str) -> Path:
        """Locate a file that a measurement names. A run may come from anyone, so no name may point outside it."""
        path = Path(os.path.realpath(self.path / relative.replace("\0", "")))  # `resolve` fails on a loop of links
        if not path.is_relative_to(self.path.resolve()):
            raise PgdrillError(f"{self.path} names a file outside itself: {relative}")
        return path

    def write(self, relative: str, content: bytes | str) -> None:
        write_file(self.path / relative, content, inside=self.path)


def read_run(path: Path, reading_types: tuple[type[Reading], ...]) -> Run:
    """Read a run folder that may hold these kinds of reading. `open_run` supplies those of every instrument."""
    if not (path / MANIFEST).is_file():
        cause = f"it has no {MANIFEST}" if path.exists() else "it does not exist"
        raise PgdrillError(f"{path} is not a run folder: {cause}")
    try:
        text = (path / MANIFEST).read_text(encoding="utf-8-sig")
        version = msgspec.json.decode(text, type=_Versioned).format
        if version > schema.FORMAT:
            limit = f"this pgdrill reads up to {schema.FORMAT}"
            raise PgdrillError(f"{path} has format {version}, and {limit}: upgrade pgdrill")
        manifest = msgspec.json.decode(text, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise PgdrillError(f"{path / MANIFEST} is damaged or cut short: {error}") from error

    run = Run(path, manifest, {}, [])
    for name in manifest.measurements:
        try:
            run.measurements[name] = _read_measurement(run, name, _decoder(reading_types))
        except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
            cause = f"{Path(error.filename).name}: {error.strerror}" if isinstance(error, OSError) else str(error)
            warning = f"Measurement {name} is missing, damaged or cut short ({cause}), so it is left out."
            run.damage.append(Notice("damaged-run", warning))
    return run


@functools.cache
def _decoder(reading_types: tuple[type[Reading], ...]) -> msgspec.json.Decoder[Measurement]:
    """msgspec decodes a tagged value only as one of a union of types, so it gets a Capture that lists them."""
    readings = types.GenericAlias(list, functools.reduce(operator.or_, reading_types))
    capture = msgspec.defstruct("Capture", [("readings", readings, [])], bases=(Capture,), kw_only=True, tag="capture")
    return msgspec.json.Decoder(Block | capture)


def _read_measurement(run: Run, name: str, decoder: msgspec.json.Decoder[Measurement]) -> Measurement:
    text = run.file(f"{MEASUREMENTS}/{name}.json").read_text(encoding="utf-8-sig")
    item = decoder.decode(text)
    if "-" in text and _NEGATIVE.search(_STRING.sub("", text)):
        raise msgspec.ValidationError("it has a negative count")
    if isinstance(item, Capture):
        for reading in item.readings:
            reading.check_files(run.file)
    drop_impossible(item, run.manifest)
    return item
