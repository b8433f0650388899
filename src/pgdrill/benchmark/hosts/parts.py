"""Which host measures what, and how the hosts' runs become one."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from pgdrill.errors import PgdrillError
from pgdrill.instruments.registry import open_run
from pgdrill.runs.files import write_file
from pgdrill.runs.names import file_stem
from pgdrill.runs.reader import MANIFEST
from pgdrill.runs.schema import HOST, Block, Capture, Cell, KeptFile, Measurement, Notice, Part
from pgdrill.runs.writer import RunWriter
from pgdrill.system.redaction import redact


def plan_parts(old: Sequence[Part], hosts: Sequence[str], scenarios: Sequence[str], *, share: bool) -> list[Part]:
    """Those of `old` that are finished or whose host is still listed, and new ones for what is left."""
    parts = [part for part in old if part.complete or part.name in hosts]
    if share:
        left = [name for name in scenarios if all(name not in part.scenarios for part in parts)]
        free = [host for host in hosts if all(part.complete or part.name != host for part in parts)]
        if left and not free:
            raise PgdrillError(f"no host is free for {', '.join(left)}: resume with the old inventory first")
        new = {host: left[number :: len(free)] for number, host in enumerate(free)}
    else:
        new = {host: list(scenarios) for host in hosts if all(part.name != host for part in parts)}
    for host, its in new.items():
        if its:
            earlier = sum(part.name == host for part in parts)
            parts.append(
                Part(name=host, scenarios=its, folder=f"hosts/{file_stem(host, *[str(earlier)] * bool(earlier))}")
            )
    return parts


def take_in(writer: RunWriter, part: Part, results: Path) -> None:
    """Unpack what a host sent, and count its measurements among the run's."""
    try:
        with zipfile.ZipFile(results) as archive:
            for entry in (entry for entry in archive.infolist() if not entry.is_dir()):
                with archive.open(entry) as content:
                    path = writer.run.path / f"{part.folder}/{entry.filename.removeprefix('run/')}"
                    write_file(path, content, inside=writer.run.path)
    except zipfile.BadZipFile as error:
        raise PgdrillError(f"its results are damaged: {error}") from error
    folder = writer.run.path / part.folder
    for recording in folder.glob("raw/*.perf.data"):  # it holds stack memory
        recording.chmod(0o600)
    log = redact((folder / "host.log").read_text(errors="replace"))
    writer.save(f"{part.folder}/host.log", log)
    cause = log.rpartition("pgdrill: ")[2].partition("\n")[0].rstrip(":") if "pgdrill: " in log else "pgdrill was ended"
    output_tail = f"{cause} (see {part.folder}/host.log)"
    if not (folder / MANIFEST).exists():
        raise PgdrillError(output_tail)

    run, manifest = open_run(folder), writer.run.manifest
    theirs = run.manifest
    part.host, part.tools, part.complete = theirs.host, theirs.tools, theirs.complete and not run.damage
    part.failure = None if part.complete else output_tail
    part.warnings, part.load_seconds = [*run.damage, *theirs.warnings], theirs.load_seconds
    part.builds = [
        replace(build, files=_moved(part, build.files), excerpts=build.excerpts and f"{part.folder}/{build.excerpts}")
        for build in theirs.builds
    ]
    described = {one.name: replace(one, files=_moved(part, one.files)) for one in theirs.scenarios}
    manifest.scenarios = [described.get(one.name, one) for one in manifest.scenarios]
    manifest.passes, manifest.settings, manifest.allow_busy = theirs.passes, theirs.settings, theirs.allow_busy
    manifest.own_clients = manifest.own_clients or theirs.own_clients
    for name, measurement in run.measurements.items():
        writer.add(f"{_prefix(part)}{name}", _of_host(measurement, part))


def settle(writer: RunWriter) -> None:
    """Bring the run into line with its parts. A scenario's hosts come together, in the inventory's order."""
    run, manifest = writer.run, writer.run.manifest
    known = [part for part in manifest.parts if part.host]
    if known:
        manifest.builds = known[0].builds
    manifest.load_seconds = sum(part.load_seconds for part in known)
    manifest.warnings = [Notice(one.id, f"{part.name}: {one.text}") for part in known for one in part.warnings]
    run.measurements = {
        name: item
        for scenario in manifest.scenarios
        for part in manifest.parts
        for name, item in run.measurements.items()
        if name.startswith(_prefix(part)) and _cells(item)[0].scenario == scenario.name
    }
    writer.save_manifest()


def _prefix(part: Part) -> str:
    return f"{Path(part.folder).name}@"


def _moved(part: Part, files: list[KeptFile]) -> list[KeptFile]:
    return [replace(file, copy=f"{part.folder}/{file.copy}") if file.copy else file for file in files]


def _cells(measurement: Measurement) -> list[Cell]:
    return [side.cell for side in measurement.sides] if isinstance(measurement, Block) else [measurement.cell]


def _of_host(measurement: Measurement, part: Part) -> Measurement:
    """The host becomes a parameter, and builds are only ever compared at equal parameters."""
    for cell in _cells(measurement):
        cell.params[HOST] = part.name
    if isinstance(measurement, Capture):
        for reading in measurement.readings:
            reading.move_files(part.folder)
    return measurement
