"""pgdrill fold"""

from typing import Annotated

import typer

from pgdrill.cli import profile_options as options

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
    import gc
    import sys

    from pgdrill.cli.profile_inputs import Choice, load_one, warn_of_stacks
    from pgdrill.cli.profile_output import deliver, refuse_overwriting
    from pgdrill.stacks.folded import write_folded
    from pgdrill.stacks.profile import KERNEL
    from pgdrill.system.text import printable_lines

    gc.disable()  # reading makes a great many tuples, and no cycles
    refuse_overwriting(out, source)
    profile = load_one(source, Choice(scenario, tuple(build or ()), tuple(param or ()), role, off_cpu, event))
    warn_of_stacks(profile)
    folded = write_folded(profile.stacks, drop=KERNEL if profile.kernel_inferred and not mark_kernel else "")
    if out is None and sys.stdout.isatty():
        folded = printable_lines(folded.decode(errors="surrogateescape")).encode()
    deliver(folded, out)
