"""Open a run folder."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from pgdrill.errors import PgdrillError
from pgdrill.runs.schema import FORMAT, Block, Capture, Cell, Manifest, Measurement, Notice, Slices, Stacks

MANIFEST = "manifest.json"
MEASUREMENTS = "measurements"


class _Versioned(msgspec.Struct):
    format: int


@dataclass
class Run:
    path: Path
    manifest: Manifest
    measurements: dict[str, Measurement]
    damage: list[Notice]
    """Measurements that the manifest lists, but that are missing or unreadable."""

    def cells(self) -> list[Cell]:
        """Everything measured: workloads in the order that they ran, and builds in the manifest's."""
        workloads: dict[tuple[object, ...], dict[str, Cell]] = {}
        for item in self.measurements.values():
            for cell in [side.cell for side in item.sides] if isinstance(item, Block) else [item.cell]:
                workloads.setdefault((cell.scenario, *cell.params.items()), {})[cell.build] = cell
        builds = [build.name for build in self.manifest.builds]
        return [cells[build] for cells in workloads.values() for build in builds if build in cells]

    def blocks(self, cell: Cell) -> dict[int, Slices]:
        """A cell's untraced slices, by block number."""
        blocks = (item for item in self.measurements.values() if isinstance(item, Block))
        return {block.number: side for block in blocks for side in block.sides if side.cell == cell}

    def captures(self, cell: Cell) -> list[Capture]:
        return [item for item in self.measurements.values() if isinstance(item, Capture) and item.cell == cell]

    def file(self, relative: str) -> Path:
        """A file that a measurement names. A run folder may come from anyone, so it may not point outside."""
        path = (self.path / relative).resolve()
        if not path.is_relative_to(self.path.resolve()):
            raise PgdrillError(f"{self.path} names a file outside itself: {relative}")
        return path


def open_run(path: Path) -> Run:
    if not (path / MANIFEST).is_file():
        raise PgdrillError(
            f"{path} is not a run folder: " + (f"it has no {MANIFEST}" if path.exists() else "it does not exist")
        )
    try:
        text = _text(path / MANIFEST)
        found = msgspec.json.decode(text, type=_Versioned).format
        if found > FORMAT:
            raise PgdrillError(f"{path} has format {found}, and this pgdrill reads up to {FORMAT}: upgrade pgdrill")
        manifest = msgspec.json.decode(text, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise PgdrillError(f"{path / MANIFEST} is damaged or cut short: {error}") from error

    run = Run(path, manifest, {}, [])
    for name in manifest.measurements:
        try:
            run.measurements[name] = _read_measurement(run, name)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
            cause = f"{Path(error.filename).name}: {error.strerror}" if isinstance(error, OSError) else error
            run.damage.append(
                Notice("damaged-run", f"Measurement {name} is missing or cut short ({cause}), so it is left out.")
            )
    return run


def _read_measurement(run: Run, name: str) -> Measurement:
    item: Measurement = msgspec.json.decode(_text(run.file(f"{MEASUREMENTS}/{name}.json")), type=Measurement)
    for reading in item.readings if isinstance(item, Capture) else []:
        if isinstance(reading, Stacks):
            run.file(reading.path).stat()
    return item


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig")
