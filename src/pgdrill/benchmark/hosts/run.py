"""Deal a job out to hosts in parts, run them all at once, and merge the hosts' runs into one run folder."""

import contextlib
import zipfile
from collections.abc import Sequence
from pathlib import Path
from subprocess import Popen

from msgspec.structs import replace

from pgdrill.benchmark.comparison.run import new_manifest
from pgdrill.benchmark.hosts.ansible import Inventory, read_playbook_failure
from pgdrill.benchmark.hosts.job import Job
from pgdrill.errors import Interrupted, PgdrillError, UsageError
from pgdrill.instruments.registry import READING_TYPES, open_run
from pgdrill.postgres.builds import cache
from pgdrill.runs.files import give_to_sudo_caller, write_file
from pgdrill.runs.names import file_stem
from pgdrill.runs.reader import MANIFEST
from pgdrill.runs.schema import HOST, Block, Capture, Cell, Manifest, Measurement, Notice, Part
from pgdrill.runs.writer import RunWriter, resume_run, write_run
from pgdrill.system.process import wait_until
from pgdrill.system.progress import say, warn
from pgdrill.system.redaction import redact
from pgdrill.system.scratch import scratch_folder
from pgdrill.system.text import printable

_STOP_SECONDS = 150


class Unfinished(PgdrillError):
    """Some hosts did not finish. What the others measured is in the run."""


def run_on_hosts(
    job: Job, inventory: Inventory, out: Path, *, share: bool, command: list[str], seed: int | None, resume: bool
) -> None:
    if HOST in job.params or any(HOST in scenario.defaults for scenario in job.scenarios):
        raise UsageError(f"with --hosts, `{HOST}` names the machine: give the scenario's parameter another name")
    hosts = inventory.hosts()
    with scratch_folder() as scratch:
        give_to_sudo_caller(scratch)
        manifest = new_manifest(command, job.scenarios, seed, job.prepare(scratch) + (".shared" if share else ""))
        with resume_run(out, manifest, READING_TYPES) if resume else write_run(out, manifest) as writer:
            manifest = writer.run.manifest
            manifest.parts = plan_parts(manifest.parts, hosts, [info.name for info in manifest.scenarios], share=share)
            _merge_parts(writer)
            try:
                _play(job, inventory, writer, scratch)
                if failed := [part for part in manifest.parts if not part.complete]:
                    raise Unfinished("; ".join(f"{part.name}: {part.failure}" for part in failed))
            except BaseException as error:
                error.add_note(f"To go on with the hosts that have not finished, add: --out {out} --resume")
                raise


def _play(job: Job, inventory: Inventory, writer: RunWriter, scratch: Path) -> None:
    manifest = writer.run.manifest
    waiting = {scratch / f"part{number}": part for number, part in enumerate(manifest.parts) if not part.complete}

    def start(stack: contextlib.ExitStack, *, stop: bool) -> dict[Path, Popen[bytes]]:
        return {
            folder: stack.enter_context(inventory.play(part.name, _job_name(manifest, part), folder, stop=stop))
            for folder, part in waiting.items()
        }

    for folder, part in waiting.items():
        folder.mkdir()
        job.pack(part.scenarios, manifest.seed or 0, folder / "job.tar")
        give_to_sudo_caller(folder)
        give_to_sudo_caller(folder / "job.tar")
        say(f"{part.name}: measuring {', '.join(part.scenarios)}")
    try:
        with contextlib.ExitStack() as stack:
            plays = start(stack, stop=False)
            while waiting:
                wait_until(lambda: any(plays[folder].poll() is not None for folder in waiting), 60, 0.2)
                for folder in [folder for folder in waiting if plays[folder].poll() is not None]:
                    _finish(writer, waiting.pop(folder), folder)
    except (Interrupted, PgdrillError):
        say(f"Stopping {', '.join(part.name for part in waiting.values())}")
        with contextlib.ExitStack() as stack:
            stops = start(stack, stop=True)
            wait_until(lambda: all(play.poll() is not None for play in stops.values()), _STOP_SECONDS, 0.2)
            if silent := ", ".join(waiting[folder].name for folder, play in stops.items() if play.poll() != 0):
                warn(f"{silent} did not answer. A job ends by itself once its host sees the connection close")
        raise


def _finish(writer: RunWriter, part: Part, folder: Path) -> None:
    try:
        _import_results(writer, part, _joined_results(folder))
    except PgdrillError as error:
        part.complete, part.failure = False, printable(" ".join(str(error).split()))
    _merge_parts(writer)
    say(f"{part.name}: {'finished' if part.complete else part.failure}")


def _joined_results(folder: Path) -> Path:
    """The pieces are fetched in the order of their names, and the empty file `the-end` last."""
    if not (folder / "results/the-end").exists():
        raise PgdrillError(read_playbook_failure(folder))
    with (folder / "results.zip").open("xb") as whole:
        for piece in sorted(folder.glob("results/piece.*")):
            whole.write(piece.read_bytes())
            piece.unlink()
    return folder / "results.zip"


def _job_name(manifest: Manifest, part: Part) -> str:
    """Return a name that stays the same when the run is resumed, so that a host keeps what it has measured."""
    return cache.key(manifest.started, manifest.seed, manifest.plan, manifest.host.id, part.folder, part.scenarios)


def plan_parts(old: Sequence[Part], hosts: Sequence[str], scenarios: Sequence[str], *, share: bool) -> list[Part]:
    """Return the old parts that are finished or whose host is still listed, and new parts for what is left."""
    parts = [part for part in old if part.complete or part.name in hosts]
    if share:
        left = [name for name in scenarios if all(name not in part.scenarios for part in parts)]
        free = [host for host in hosts if all(part.complete or part.name != host for part in parts)]
        if left and not free:
            raise PgdrillError(f"no host is free for {', '.join(left)}: resume with the old inventory first")
        new = {host: left[number :: len(free)] for number, host in enumerate(free)}
    else:
        new = {host: list(scenarios) for host in hosts if all(part.name != host for part in parts)}
    for host, names in new.items():
        if names:
            earlier = sum(part.name == host for part in parts)
            stem = file_stem(host, str(earlier)) if earlier else file_stem(host)
            parts.append(Part(name=host, scenarios=names, folder=f"hosts/{stem}"))
    return parts


def _import_results(writer: RunWriter, part: Part, results: Path) -> None:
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
    for recording in folder.glob("raw/*.perf.data"):  # A recording holds stack memory.
        recording.chmod(0o600)
    log = redact((folder / "host.log").read_text(errors="replace"))
    writer.save(f"{part.folder}/host.log", log)
    cause = log.rpartition("pgdrill: ")[2].partition("\n")[0].rstrip(":") if "pgdrill: " in log else "pgdrill was ended"
    failure = f"{cause} (see {part.folder}/host.log)"
    if not (folder / MANIFEST).exists():
        raise PgdrillError(failure)

    run = open_run(folder)
    manifest, remote = writer.run.manifest, run.manifest
    part.host, part.tools, part.complete = remote.host, remote.tools, remote.complete and not run.damage
    part.failure = None if part.complete else failure
    part.warnings, part.load_seconds = [*run.damage, *remote.warnings], remote.load_seconds
    part.builds = remote.builds
    for files in [build.files for build in remote.builds] + [scenario.files for scenario in remote.scenarios]:
        files[:] = [replace(file, copy=f"{part.folder}/{file.copy}") if file.copy else file for file in files]
    for build in remote.builds:
        if build.excerpts:
            build.excerpts = f"{part.folder}/{build.excerpts}"
    described = {scenario.name: scenario for scenario in remote.scenarios}
    manifest.scenarios = [described.get(scenario.name, scenario) for scenario in manifest.scenarios]
    manifest.passes, manifest.settings, manifest.allow_busy = remote.passes, remote.settings, remote.allow_busy
    manifest.own_clients = manifest.own_clients or remote.own_clients
    for name, measurement in run.measurements.items():
        for cell in _cells(measurement):
            cell.params[HOST] = part.name  # Builds are only ever compared at equal parameters.
        if isinstance(measurement, Capture):
            for reading in measurement.readings:
                reading.move_files(part.folder)
        writer.add(f"{_prefix(part)}{name}", measurement)


def _merge_parts(writer: RunWriter) -> None:
    """Bring the run into line with its parts. A scenario's hosts come together, in the inventory's order."""
    run, manifest = writer.run, writer.run.manifest
    known = [part for part in manifest.parts if part.host]
    if known:
        manifest.builds = known[0].builds
    manifest.load_seconds = sum(part.load_seconds for part in known)
    manifest.warnings = [Notice(note.id, f"{part.name}: {note.text}") for part in known for note in part.warnings]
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


def _cells(measurement: Measurement) -> list[Cell]:
    return [side.cell for side in measurement.sides] if isinstance(measurement, Block) else [measurement.cell]
