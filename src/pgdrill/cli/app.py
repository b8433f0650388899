"""The Typer application, gathered from the verbs' modules."""

import importlib
import pkgutil
from typing import Annotated

import typer

from pgdrill import __version__
from pgdrill.cli import verbs


def run_verb(words: list[str]) -> None:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_pgdrill)
    names = [module.name for module in pkgutil.iter_modules(verbs.__path__)]
    for name in [name for name in names if name in words[:1]] or names:  # Typer takes its time over each verb
        app.add_typer(importlib.import_module(f"{verbs.__name__}.{name}").app)
    app(words, prog_name="pgdrill")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"pgdrill {__version__}")
        raise typer.Exit


def _pgdrill(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Profile PostgreSQL LISTEN/NOTIFY: where the time goes, what one NOTIFY costs, which build is faster."""
