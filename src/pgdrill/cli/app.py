"""The Typer application, gathered from the verbs' modules."""

import functools
import importlib
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Annotated, Any, get_origin

from typer import Exit, Option, Typer

from pgdrill import __version__
from pgdrill.cli import verbs
from pgdrill.system.invocation import program

VERB_NAMES = [module.name for module in pkgutil.iter_modules(verbs.__path__)]


def run_verb(words: list[str]) -> None:
    app = Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_pgdrill)
    # Typer is slow to set up a verb, so it gets them all only if the command line names none.
    for name in [words[0]] if words and words[0] in VERB_NAMES else VERB_NAMES:
        app.command()(load_verb(name))
    app(words, prog_name=program())


def load_verb(name: str) -> Callable[..., None]:
    """Return a verb's function as Typer needs it, with each dataclass parameter spread into its fields' options."""
    verb = getattr(importlib.import_module(f"{verbs.__name__}.{name}"), name)
    parameters, groups = [], []
    for parameter in inspect.signature(verb).parameters.values():
        if isinstance(group := parameter.annotation, type) and is_dataclass(group):
            # A field that is not Annotated is no option, and keeps its default.
            all_fields = inspect.signature(group).parameters.values()
            fields = [field for field in all_fields if get_origin(field.annotation) is Annotated]
            groups.append((parameter.name, group, fields))
            parameters += fields
        else:
            parameters.append(parameter)

    @functools.wraps(verb)
    def call(**values: Any) -> None:
        for key, group, fields in groups:
            values[key] = group(**{field.name: values.pop(field.name) for field in fields})
        verb(**values)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    call.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    return call


def _print_version(given: bool) -> None:
    if given:
        print(f"pgdrill {__version__}")
        raise Exit


_VERSION = Option("--version", callback=_print_version, is_eager=True, help="Print the version.")


def _pgdrill(version: Annotated[bool, _VERSION] = False) -> None:
    """Profile PostgreSQL LISTEN/NOTIFY: where the time goes, what one NOTIFY costs, which build is faster."""
