"""An attach from start to end."""

from collections.abc import Sequence
from pathlib import Path

from pgdrill.errors import PgdrillError
from pgdrill.instruments.passes import function_windows
from pgdrill.live.attach.rounds import Rounds
from pgdrill.live.attach.schedule import Schedule
from pgdrill.live.attach.visit import visit
from pgdrill.live.attach.windows import HEAVY_PASSES, MOST_CALLS
from pgdrill.live.blind_time import blind_spell
from pgdrill.postgres.servers.login import Login
from pgdrill.postgres.servers.names import name_masker
from pgdrill.runs.writer import refuse_existing, write_run
from pgdrill.system import progress


class ServerSilent(PgdrillError):
    """The attach ran to its end, but has no samples of too much of its time."""


def run_attach(
    login: Login,
    seconds: float,
    passes: Sequence[str],
    out: Path,
    *,
    pid: int | None = None,
    redact: bool = False,
    probes: Sequence[str] = (),
) -> None:
    refuse_existing(out)
    schedule, functions = Schedule(seconds), function_windows(probes, MOST_CALLS)
    with visit(login, pid, name_masker(redact), schedule.look_interval, schedule.queue_interval) as found:
        for name in filter(passes.__contains__, HEAVY_PASSES):
            progress.warn(
                f"the {name} pass {HEAVY_PASSES[name]}, and can halve a busy server's throughput during its windows"
            )
        options = [
            *login.arguments(redact),
            *(["--pid", str(pid)] if pid else []),
            *(f"--probe={name}" for name in probes),
        ]
        found.manifest.command = ["pgdrill", "attach", *options, "--time", f"{seconds:g}", "--passes", ",".join(passes)]
        with write_run(out, found.manifest) as writer:
            try:
                with progress.task(f"Watching the server for {seconds:g} s", seconds) as task:
                    Rounds(found.observer, schedule, passes, writer, task, functions).take_all()
                if spell := blind_spell(writer.run.measurements.values()):
                    raise ServerSilent(spell)
            except Exception as error:
                if writer.run.measurements:
                    error.add_note(f"What was finished is kept: see `pgdrill summary {out}`.")
                raise
