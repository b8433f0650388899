"""pgdrill fold"""

from typing import Annotated

import typer

from pgdrill.cli.profiles import options

app = typer.Typer()


@app.command()
def fold(
    source: options.Input,
    scenario: options.ScenarioOption = None,
    build: options.BuildOption = None,
    param: options.ParamOption = None,
    role: options.RoleOption = None,
    off_cpu: options.OffCpuOption = False,
    event: options.EventOption = None,
    mark_kernel: Annotated[bool, typer.Option("--mark-kernel", help="End kernel frames with _[k].")] = False,
    out: options.OutOption = None,
) -> None:
    """Print a profile as folded stacks, for FlameGraph or speedscope."""
    from pgdrill.cli.profiles.choice import Choice
    from pgdrill.cli.profiles.folding import print_folded

    print_folded(
        source, Choice(scenario, tuple(build or ()), tuple(param or ()), role, off_cpu, event), mark_kernel, out
    )
