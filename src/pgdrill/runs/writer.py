"""Write a run folder, one finished measurement at a time."""

import contextlib
import fcntl
import logging
import os
import signal
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import msgspec

from pgdrill.errors import Interrupted, PgdrillError
from pgdrill.runs.changes import same_host
from pgdrill.runs.files import give_to_sudo_caller, make_folder
from pgdrill.runs.reader import MANIFEST, MEASUREMENTS, Run, read_run
from pgdrill.runs.schema import Manifest, Measurement, Reading
from pgdrill.system.process import commands


class RunWriter:
    def __init__(self, run: Run) -> None:
        self.run = run
        self._saved_at = time.monotonic()

    def add(self, name: str, measurement: Measurement) -> None:
        self.run.write(f"{MEASUREMENTS}/{name}.json", msgspec.json.encode(measurement) + b"\n")
        self.run.measurements[name] = measurement
        self.save_manifest()

    def save(self, relative: str, content: bytes | str) -> str:
        """Keep a file, such as a tool's raw output. Return `relative`, for a reading to name."""
        self.run.write(relative, content)
        return relative

    def save_manifest(self) -> None:
        manifest, now = self.run.manifest, time.monotonic()
        manifest.wall_seconds += now - self._saved_at
        self._saved_at = now
        manifest.measurements = list(self.run.measurements)
        self.run.write(MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def default_folder(kind: str) -> Path:
    """Return a name under results/ that no other run has."""
    return Path("results") / f"{kind}-{datetime.now():%Y%m%d-%H%M%S}-{os.getpid()}"


def refuse_existing(path: Path, *, resumable: bool = False) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        hint = ", or go on with it by adding --resume" if resumable and (path / MANIFEST).exists() else ""
        raise PgdrillError(f"{path} exists and is never overwritten: choose another --out{hint}")


@contextlib.contextmanager
def write_run(path: Path, manifest: Manifest) -> Iterator[RunWriter]:
    """Make a run folder, and hold it for writing."""
    refuse_existing(path)
    make_folder(path)
    with locked(path):
        refuse_existing(path)  # Another pgdrill may have come first.
        with _writing(Run(path, manifest, {}, [])) as writer:
            yield writer


@contextlib.contextmanager
def resume_run(path: Path, manifest: Manifest, reading_types: tuple[type[Reading], ...]) -> Iterator[RunWriter]:
    """Hold an existing run folder for writing. It must be of the same plan and host as `manifest`."""
    with locked(path):
        run = read_run(path, reading_types)
        if run.manifest.plan != manifest.plan or not same_host(run.manifest.host, manifest.host):
            raise PgdrillError(f"cannot resume {path}: its host, builds, scenarios or options differ from these")
        run.manifest.complete, run.manifest.failure = False, None
        with _writing(run) as writer:
            yield writer


@contextlib.contextmanager
def _writing(run: Run) -> Iterator[RunWriter]:
    """On the way out, write into the manifest that the run is complete, or why it is not."""
    writer = RunWriter(run)
    writer.save_manifest()
    try:
        with _command_log(run.path / "commands.log"):
            yield writer
    except BaseException as error:
        run.manifest.failure = _describe_failure(error)
        with contextlib.suppress(PgdrillError):  # The disk may be what failed.
            writer.save_manifest()
        raise
    run.manifest.complete = True
    writer.save_manifest()


def _describe_failure(error: BaseException) -> str:
    """Keep only the first line, because a tool's own words follow it and may quote a query."""
    if isinstance(error, Interrupted):
        return f"interrupted by {signal.Signals(error.signum).name}"
    return str(error).partition("\n")[0].rstrip(":") or type(error).__name__


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise PgdrillError(f"another pgdrill is writing to {path}") from None
    else:
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _command_log(path: Path) -> Iterator[None]:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o644)
    give_to_sudo_caller(path)
    stream = os.fdopen(descriptor, "a", encoding="utf-8", errors="surrogateescape")
    handler = logging.StreamHandler(stream)
    logging.raiseExceptions = False  # a full disk is reported once, by the next measurement
    commands.setLevel(logging.INFO)
    commands.addHandler(handler)
    try:
        yield
    finally:
        commands.removeHandler(handler)
        with contextlib.suppress(OSError):
            stream.close()
