"""The verb that records a live server's incidents."""

import contextlib
import math
from pathlib import Path
from typing import Annotated

import typer

from pgdrill.cli.options import DsnOption, OsUserOption, PidOption, RedactOption
from pgdrill.errors import Interrupted, UsageError

app = typer.Typer()


@app.command()
def watch(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Each incident becomes a run folder in DIR/incidents.")],
    dsn: DsnOption = "",
    time: Annotated[float | None, typer.Option(metavar="SECONDS", help="Stop after this long. Default: never.")] = None,
    metrics: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep Prometheus metrics here, for a textfile collector.")
    ] = None,
    listen: Annotated[
        str | None, typer.Option(metavar="ADDRESS:PORT", help="Serve the metrics over HTTP, with no authentication.")
    ] = None,
    keep: Annotated[str, typer.Option(metavar="SIZE", help="Delete the oldest incidents beyond this.")] = "1GB",
    os_user: OsUserOption = None,
    pid: PidOption = None,
    redact: RedactOption = False,
) -> None:
    """Watch a live server cheaply and for good, and record each incident with the minute before it."""
    from pgdrill.live.watch.incidents import IncidentStore, parse_size
    from pgdrill.live.watch.metrics import Metrics, parse_address
    from pgdrill.live.watch.recorder import FlightRecorder
    from pgdrill.postgres.servers.login import Login
    from pgdrill.postgres.servers.names import name_masker
    from pgdrill.runs.files import make_folder
    from pgdrill.runs.writer import locked

    if time is not None and not 0 < time < math.inf:
        raise UsageError("--time must be a number above 0")
    if metrics and listen:
        raise UsageError("give --metrics or --listen, not both")
    login, address = Login(dsn, os_user), parse_address(listen) if listen else None
    incidents, gauges = IncidentStore(out / "incidents", parse_size(keep)), Metrics(metrics)
    command = ["pgdrill", "watch", *login.arguments(redact), *(["--pid", str(pid)] if pid else []), "--out", "DIR"]
    make_folder(out / "incidents")
    with locked(out), gauges.serving(address), contextlib.suppress(Interrupted):  # a signal is how it is meant to end
        gauges.publish(None)
        FlightRecorder(login, pid, name_masker(redact), command, incidents, gauges).run(time or math.inf)
