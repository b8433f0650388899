import contextlib
import math
from pathlib import Path
from typing import Annotated

from typer import Option

from pgdrill.cli.options import DsnOption, OsUserOption, PidOption, RedactOption, require_positive
from pgdrill.errors import Interrupted, UsageError
from pgdrill.system.priority import limit_numpy_threads


def watch(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Record each incident as a run folder in DIR/incidents.")
    ] = None,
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
    """Watch a live server cheaply: on a screen, as metrics, and by recording each incident."""
    limit_numpy_threads()

    from pgdrill.live.watch.incidents import IncidentStore, parse_size
    from pgdrill.live.watch.metrics import Metrics, parse_address
    from pgdrill.live.watch.recorder import FlightRecorder
    from pgdrill.live.watch.screen import has_terminal, open_screen
    from pgdrill.postgres.servers.login import Login
    from pgdrill.postgres.servers.names import name_masker
    from pgdrill.runs.files import make_folder
    from pgdrill.runs.writer import locked

    require_positive({"--time": time})
    if metrics and listen:
        raise UsageError("give --metrics or --listen, not both")
    if not (out or metrics or listen or has_terminal()):
        raise UsageError("there is no terminal for the screen, so give --out, --metrics or --listen")
    login, address = Login(dsn, os_user), parse_address(listen) if listen else None
    max_bytes, gauges = parse_size(keep), Metrics(metrics)
    command = ["pgdrill", "watch", *login.arguments(redact), *(["--pid", str(pid)] if pid else []), "--out", "DIR"]
    with contextlib.suppress(Interrupted), contextlib.ExitStack() as stack:  # A signal is the normal way to stop.
        incidents = None
        if out:
            incidents = IncidentStore(out / "incidents", max_bytes)
            make_folder(incidents.folder)
            stack.enter_context(locked(out))
        stack.enter_context(gauges.serving(address))
        gauges.publish(None)
        screen = stack.enter_context(open_screen()) if has_terminal() else None
        FlightRecorder(login, pid, name_masker(redact), command, incidents, gauges, screen).run(time or math.inf)
