"""An attach from start to end."""

from collections.abc import Sequence
from pathlib import Path

from pgdrill.errors import PgdrillError
from pgdrill.instruments.functions.recorder import function_windows
from pgdrill.instruments.registry import TRACED_PASSES
from pgdrill.live.answer import blind_spell
from pgdrill.live.attach.rounds import Rounds
from pgdrill.live.attach.schedule import Schedule
from pgdrill.live.attach.visit import visit
from pgdrill.live.attach.windows import MOST_CALLS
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
    with visit(login, pid, name_masker(redact), schedule.look_interval, schedule.queue_interval) as server:
        for name in passes:
            if name in TRACED_PASSES and (cost := TRACED_PASSES[name].live_cost):
                progress.warn(f"the {name} pass {cost}, and can halve a busy server's throughput during its windows")
        options = [
            *login.arguments(redact),
            *(["--pid", str(pid)] if pid else []),
            *(f"--probe={name}" for name in probes),
        ]
        server.manifest.command = [
            "pgdrill",
            "attach",
            *options,
            "--time",
            f"{seconds:g}",
            "--passes",
            ",".join(passes),
        ]
        with write_run(out, server.manifest) as writer:
            try:
                with progress.task(f"Watching the server for {seconds:g} s", seconds) as task:
                    Rounds(server, schedule, passes, writer, task, functions).take_all()
                if spell := blind_spell(writer.run.measurements.values()):
                    raise ServerSilent(spell)
            except Exception as error:
                if writer.run.measurements:
                    error.add_note(f"What was finished is kept: see `pgdrill summary {out}`.")
                raise
