from pathlib import Path
from typing import Annotated

from typer import Option

from pgdrill.cli.options import RunArgument


def share(
    path: RunArgument,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where the two files go. Default: RUN/share.")] = None,
    show: Annotated[
        list[str] | None,
        Option(metavar="SETTING", help="Show this setting's value, although it is no number, boolean or enum."),
    ] = None,
    attach: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Attach this file of the run as it is now. You vouch that it holds no secret."),
    ] = None,
    omit: Annotated[list[Path] | None, Option(metavar="FILE", help="Leave this file of the run out.")] = None,
) -> None:
    """Write the text of a mail about a run, and an attachment from which others can repeat it."""
    from pgdrill.instruments.registry import open_run
    from pgdrill.output.share.write import share_run

    share_run(open_run(path), out, show or [], attach or [], omit or [])
