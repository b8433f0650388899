"""Options that several verbs share."""

from typing import Annotated

import typer

from pgdrill.render.table import Format

FormatOption = Annotated[Format, typer.Option("--format", help="Plain text fits an email.")]
