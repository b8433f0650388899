from typing import Annotated

from typer import Exit, Option


def setup(
    yes: Annotated[bool, Option("--yes", "-y", help="Install without asking.")] = False,
    tracing_only: Annotated[
        bool, Option("--tracing-only", help="Only what attach uses: no compiler and no headers.")
    ] = False,
) -> None:
    """Install the system packages that are missing, after asking."""
    from pgdrill.doctor.packages import all_needs, install_missing
    from pgdrill.system.progress import say

    if install_missing(all_needs(tracing_only=tracing_only), yes=yes):
        raise Exit(1)
    say("Nothing is missing. `pgdrill doctor` tries each tool.")
