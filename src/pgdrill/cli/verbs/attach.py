"""The verb that watches a live server."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pgdrill.cli.options import DsnOption, FormatOption, OsUserOption, PidOption, ProbeOption, RedactOption
from pgdrill.errors import Interrupted, PgdrillError, UsageError
from pgdrill.system.priority import claim_cpu_share
from pgdrill.tables import Format

_LONGEST = 3600

app = typer.Typer()


class FailOn(StrEnum):
    WARNING = "warning"
    CRITICAL = "critical"


@app.command()
def attach(
    dsn: DsnOption = "",
    time: Annotated[float, typer.Option(metavar="SECONDS", help="How long to watch, from 1 s to an hour.")] = 60,
    passes: Annotated[
        str | None,
        typer.Option(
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
        FailOn | None,
        typer.Option(help="Exit with status 1 if a finding is at least this severe, or if it cannot tell."),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The run folder. Default: under results/.")] = None,
    form: FormatOption = Format.TEXT,
) -> None:
    """Watch a live server under its own load, and change nothing in it."""
    claim_cpu_share()  # before these imports, which take long on a swamped host

    from pgdrill.cli.finish import finish_run
    from pgdrill.live.attach.run import ServerSilent, run_attach
    from pgdrill.live.attach.schedule import choose_passes
    from pgdrill.live.summary import LiveSummary
    from pgdrill.postgres.servers.login import Login
    from pgdrill.runs.writer import default_folder

    if not 1 <= time <= _LONGEST:
        raise UsageError(f"--time must be from 1 to {_LONGEST} seconds")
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
    if severe := [found.id for found in summary.result.findings if found.severity in (fail_on, FailOn.CRITICAL)]:
        raise PgdrillError(f"--fail-on {fail_on}: found {', '.join(severe)}")
    if summary.answer.blind:
        raise PgdrillError(f"--fail-on {fail_on}: cannot tell, because {summary.answer.blind}")
