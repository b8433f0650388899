import gc
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from pgdrill.cli.options import DsnOption, FormatOption, OsUserOption, PidOption, ProbeOption, RedactOption
from pgdrill.errors import Interrupted, PgdrillError, UsageError
from pgdrill.system.priority import claim_cpu_share, limit_numpy_threads
from pgdrill.tables import Format

_MAX_SECONDS = 3600


class FailOn(StrEnum):
    WARNING = "warning"
    CRITICAL = "critical"


def attach(
    dsn: DsnOption = "",
    time: Annotated[float, Option(metavar="SECONDS", help="How long to watch, from 1 s to an hour.")] = 60,
    passes: Annotated[
        str | None,
        Option(
            metavar="LIST",
            help="Default: timing,profile,signals. syscalls, waits, locks and journey are heavy: they can halve a "
            "busy server's throughput for a few seconds a minute. `all` is every pass.",
        ),
    ] = None,
    probe: ProbeOption = None,
    os_user: OsUserOption = None,
    pid: PidOption = None,
    redact: RedactOption = False,
    fail_on: Annotated[
        FailOn | None, Option(help="Exit with status 1 if a finding is at least this severe, or if it cannot tell.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run folder. Default: under results/.")] = None,
    form: FormatOption = Format.TEXT,
) -> None:
    """Watch a live server under its own load, and change nothing in it."""
    claim_cpu_share()  # before these imports, which take long on a swamped host
    limit_numpy_threads()

    from pgdrill.cli.finish import finish_run
    from pgdrill.live.attach.run import ServerSilent, run_attach
    from pgdrill.live.attach.schedule import choose_passes
    from pgdrill.live.summary import LiveSummary
    from pgdrill.postgres.servers.login import Login
    from pgdrill.runs.writer import default_folder

    gc.freeze()  # Scanning those modules for garbage, above all at the exit, would take CPU time from the server.
    if not 1 <= time <= _MAX_SECONDS:
        raise UsageError(f"--time must be from 1 to {_MAX_SECONDS} seconds")
    out = out or default_folder("attach")
    try:
        run_attach(Login(dsn, os_user), time, choose_passes(passes), out, pid=pid, redact=redact, probes=probe or ())
    except (Interrupted, ServerSilent):
        if any(out.glob("measurements/*.json")):
            finish_run(out, form)
        raise
    summary = finish_run(out, form)
    if not (fail_on and isinstance(summary, LiveSummary)):
        return
    severities = (fail_on, FailOn.CRITICAL)
    if severe := [finding.id for finding in summary.result.findings if finding.severity in severities]:
        raise PgdrillError(f"--fail-on {fail_on}: found {', '.join(severe)}")
    if summary.answer.blind:
        raise PgdrillError(f"--fail-on {fail_on}: cannot tell, because {summary.answer.blind}")
