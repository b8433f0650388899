import contextlib
import math
from pathlib import Path
from typing import Annotated

from typer import Option

from pgdrill.cli.options import DsnOption, OsUserOption, PidOption, RedactOption, require_positive
from pgdrill.errors import Interrupted, UsageError
from pgdrill.system.priority import limit_numpy_threads


def watch(
    out: Annotated[Path, Option(metavar="DIR", help="Each incident becomes a run folder in DIR/incidents.")],
    dsn: DsnOption = "",
    time: Annotated[float | None, Option(metavar="SECONDS", help="Stop after this long. Default: never.")] = None,
    metrics: Annotated[
        Path | None, Option(metavar="FILE", help="Keep Prometheus metrics here, for a textfile collector.")
    ] = None,
    listen: Annotated[
        str | None, Option(metavar="ADDRESS:PORT", help="Serve the metrics over HTTP, with no authentication.")
    ] = None,
    keep: Annotated[str, Option(metavar="SIZE", help="Delete the oldest incidents beyond this.")] = "1GB",
    os_user: OsUserOption = None,
    pid: PidOption = None,
    redact: RedactOption = False,
) -> None:
    """Watch a live server cheaply and for good, and record each incident with the minute before it."""
    limit_numpy_threads()

    from pgdrill.live.watch.incidents import IncidentStore, parse_size
    from pgdrill.live.watch.metrics import Metrics, parse_address
    from pgdrill.live.watch.recorder import FlightRecorder
    from pgdrill.postgres.servers.login import Login
    from pgdrill.postgres.servers.names import name_masker
    from pgdrill.runs.files import make_folder
    from pgdrill.runs.writer import locked

    require_positive({"--time": time})
    if metrics and listen:
        raise UsageError("give --metrics or --listen, not both")
    login, address = Login(dsn, os_user), parse_address(listen) if listen else None
    incidents, gauges = IncidentStore(out / "incidents", parse_size(keep)), Metrics(metrics)
    command = ["pgdrill", "watch", *login.arguments(redact), *(["--pid", str(pid)] if pid else []), "--out", "DIR"]
    make_folder(out / "incidents")
    with locked(out), gauges.serving(address), contextlib.suppress(Interrupted):  # a signal is the normal way to stop
        gauges.publish(None)
        FlightRecorder(login, pid, name_masker(redact), command, incidents, gauges).run(time or math.inf)
