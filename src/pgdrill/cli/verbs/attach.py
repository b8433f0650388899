"""The verb that watches a live server."""

from pathlib import Path
from typing import Annotated

import typer

from pgdrill.cli.options import FormatOption
from pgdrill.errors import UsageError
from pgdrill.render.table import Format
from pgdrill.system.priority import claim_share

_LONGEST = 3600

app = typer.Typer()


@app.command()
def attach(
    dsn: Annotated[
        str, typer.Option(help="A libpq connection string or URI. PG* variables, service files and .pgpass apply.")
    ] = "",
    time: Annotated[float, typer.Option(metavar="SECONDS", help="How long to watch, from 1 s to an hour.")] = 60,
    passes: Annotated[
        str | None,
        typer.Option(
            metavar="LIST",
            help="Default: timing,profile,signals. syscalls and waits are heavy: they can halve a busy server's "
            "throughput for a few seconds a minute. `all` is every pass.",
        ),
    ] = None,
    os_user: Annotated[
        str | None, typer.Option(metavar="USER", help="Connect as this system user, for peer authentication.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The run folder. Default: under results/.")] = None,
    form: FormatOption = Format.TEXT,
) -> None:
    """Watch a live server under its own load, and change nothing in it."""
    claim_share()  # before these imports, which take long on a swamped host

    from pgdrill.cli.finish import finish_run
    from pgdrill.collect.attach import watch
    from pgdrill.collect.attach.connection import Login
    from pgdrill.collect.attach.schedule import choose_passes
    from pgdrill.runs.writer import default_folder

    if not 1 <= time <= _LONGEST:
        raise UsageError(f"--time must be from 1 to {_LONGEST} seconds")
    out = out or default_folder("attach")
    watch.attach(Login(dsn, os_user), time, choose_passes(passes), out)
    finish_run(out, form)
