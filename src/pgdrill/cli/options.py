"""Options that several verbs share."""

from pathlib import Path
from typing import Annotated

import typer

from pgdrill.render.table import Format

FormatOption = Annotated[Format, typer.Option("--format", help="Plain text fits an email.")]
RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
SPEC_HELP = "stock, a shipped patch, or NAME=WHAT."
SourceOption = Annotated[
    str | None, typer.Option(metavar="SRC", help="A PostgreSQL tarball, folder or git checkout, or release:18.")
]
