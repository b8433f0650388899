"""`pgdrill build`."""

from typing import Annotated

import typer

app = typer.Typer()

SPEC_HELP = "stock, a shipped patch, or NAME=WHAT."
SourceOption = Annotated[
    str | None, typer.Option(metavar="SRC", help="A PostgreSQL tarball, folder or git checkout, or release:18.")
]
_BISECT_SKIP = 125


@app.command()
def build(
    specs: Annotated[list[str], typer.Argument(metavar="SPEC...", help=SPEC_HELP)],
    source: SourceOption = None,
    bisect: Annotated[
        bool, typer.Option("--bisect", help="Exit 125 if it does not compile, so that `git bisect run` skips it.")
    ] = False,
) -> None:
    """Compile builds into the cache, and print their install prefixes, one a line."""
    from pgdrill.builds.errors import BuildFailed
    from pgdrill.builds.provide import provide_builds
    from pgdrill.builds.specs import parse_specs

    try:
        builds = provide_builds(parse_specs(specs), source)
    except BuildFailed as error:
        if bisect:
            error.exit_status = _BISECT_SKIP
        raise
    for done in builds:
        print(done.bindir.parent)
