"""Run a job's parts, all at once, into one run folder."""

import contextlib
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from subprocess import Popen

from pgdrill import __version__
from pgdrill.benchmark.hosts.ansible import Inventory, read_playbook_failure
from pgdrill.benchmark.hosts.job import Job
from pgdrill.benchmark.hosts.parts import plan_parts, settle, take_in
from pgdrill.errors import Interrupted, PgdrillError, UsageError
from pgdrill.instruments.host.machine import describe_host
from pgdrill.instruments.registry import READING_TYPES
from pgdrill.postgres.builds import cache
from pgdrill.runs.files import give_to_sudo_caller
from pgdrill.runs.schema import HOST, Manifest, Part
from pgdrill.runs.writer import RunWriter, resume_run, write_run
from pgdrill.system.process import wait_until
from pgdrill.system.progress import say, warn
from pgdrill.system.redaction import redact_word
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
        manifest = Manifest(
            kind="collect",
            pgdrill=__version__,
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            command=[printable(redact_word(word)) for word in command],
            host=describe_host(),
            scenarios=[scenario.info for scenario in job.scenarios],
            seed=secrets.randbelow(10**9) if seed is None else seed,
            plan=job.prepare(scratch) + ".shared" * share,
        )
        with resume_run(out, manifest, READING_TYPES) if resume else write_run(out, manifest) as writer:
            manifest = writer.run.manifest
            manifest.parts = plan_parts(manifest.parts, hosts, [one.name for one in job.scenarios], share=share)
            settle(writer)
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
        for path in (folder, folder / "job.tar"):
            give_to_sudo_caller(path)
        say(f"{part.name}: measuring {', '.join(part.scenarios)}")
    try:
        with contextlib.ExitStack() as stack:
            plays = start(stack, stop=False)
            while waiting:
                wait_until(lambda: any(plays[folder].poll() is not None for folder in waiting), 60, 0.2)
                for folder in [folder for folder in waiting if plays[folder].poll() is not None]:
                    _finish(writer, waiting.pop(folder), folder)
    except (Interrupted, PgdrillError):
        say(f"Stopping {_names(waiting.values())}")
        with contextlib.ExitStack() as stack:
            stops = start(stack, stop=True)
            wait_until(lambda: all(one.poll() is not None for one in stops.values()), _STOP_SECONDS, 0.2)
            if silent := [waiting[folder] for folder, one in stops.items() if one.poll() != 0]:
                warn(f"{_names(silent)} did not answer. A job ends by itself once its host sees the connection close")
        raise


def _finish(writer: RunWriter, part: Part, folder: Path) -> None:
    try:
        take_in(writer, part, _joined_results(folder))
    except PgdrillError as error:
        part.complete, part.failure = False, printable(" ".join(str(error).split()))
    settle(writer)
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
    """The same when the run is resumed, so that a host goes on from what it has measured."""
    return cache.key(manifest.started, manifest.seed, manifest.plan, manifest.host.id, part.folder, part.scenarios)


def _names(parts: Iterable[Part]) -> str:
    return ", ".join(part.name for part in parts)
