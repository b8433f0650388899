from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from pgdrill.cli.profiles import options


def flame(
    source: options.InputArgument,
    choice: options.Choice,
    stacks: options.StackFilter,
    min_percent: options.MinPercentOption = 0.1,
    depth: options.DepthOption = None,
    kernel: options.KernelOption = options.Kernel.OPEN,
    out: options.OutOption = None,
    tree: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the drill-down, from the same reading.")
    ] = None,
) -> None:
    """Draw a flame graph as SVG."""
    from pgdrill.cli.profiles.inputs import load_profiles, selection_of
    from pgdrill.cli.profiles.output import refuse_overwriting, warn_of_problems, write_output
    from pgdrill.output.profiles.flame_svg import flame_svg
    from pgdrill.output.profiles.tables import usual_drill_down
    from pgdrill.postgres.stacks.trunk import default_root
    from pgdrill.profiles.views.view import make_view
    from pgdrill.system.progress import warn

    refuse_overwriting(out, source)
    refuse_overwriting(tree, source)
    (profile,) = load_profiles(source, choice, only_one=True)
    warn_of_problems(profile)
    selection = selection_of(stacks, kernel)
    view = make_view(profile, selection)
    for note in view.notes:
        warn(note)
    write_output(flame_svg(view, min_percent, depth).encode(), out)
    if tree:
        view = make_view(profile, replace(selection, root=stacks.root or default_root(profile), kernel=True))
        write_output(usual_drill_down(view).encode(), tree)
