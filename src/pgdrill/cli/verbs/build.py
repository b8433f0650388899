from typing import Annotated

from typer import Argument, Option

from pgdrill.cli.options import SPEC_HELP, Compiling, SourceOption, YesOption
from pgdrill.errors import PgdrillError

_BISECT_SKIP = 125
_BISECT_ABORT = 128


def build(
    specs: Annotated[list[str], Argument(metavar="SPEC...", help=SPEC_HELP)],
    compiling: Compiling,
    source: SourceOption = None,
    bisect: Annotated[
        bool, Option("--bisect", help="For `git bisect run`: exit 125 if it does not compile, 128 on other errors.")
    ] = False,
    yes: YesOption = False,
) -> None:
    """Compile builds into the cache, and print their install prefixes, one a line."""
    from pgdrill.doctor.packages import install_missing, option_needs
    from pgdrill.postgres.builds.build import BuildFailed
    from pgdrill.postgres.builds.provide import provide_builds
    from pgdrill.postgres.builds.specs import parse_specs

    try:
        build_options = compiling.parse()
        install_missing(option_needs(build_options), yes=yes)
        builds = provide_builds(parse_specs(specs), source, build_options)
    except PgdrillError as error:
        if bisect:
            error.exit_status = _BISECT_SKIP if isinstance(error, BuildFailed) else _BISECT_ABORT
        raise
    for compiled in builds:
        print(compiled.bindir.parent)
