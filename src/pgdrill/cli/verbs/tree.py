from typing import Annotated

from typer import Option

from pgdrill.cli.options import FormatOption
from pgdrill.cli.profiles import options
from pgdrill.tables import Format


def tree(
    source: options.InputArgument,
    choice: options.Choice,
    stacks: options.StackFilter,
    callers: Annotated[str | None, Option(metavar="FUNCTION", help="Go upwards instead: who calls this?")] = None,
    every_branch: Annotated[bool, Option("--all", help="Open every branch, not only the largest.")] = False,
    min_percent: options.MinPercentOption = 0.5,
    depth: options.DepthOption = None,
    kernel: options.KernelOption = options.Kernel.CLOSED,
    form: FormatOption = Format.TEXT,
) -> None:
    """Drill down from PostgresMain, opening the largest branch."""
    from pgdrill.cli.profiles.inputs import load_views, selection_of
    from pgdrill.output.profiles.tables import write_drill_downs
    from pgdrill.postgres.stacks.trunk import POSTGRES_ROOT
    from pgdrill.profiles.views.drill_down import Layout, drill_down

    upwards = bool(callers)
    stacks.root = stacks.root or (None if upwards or choice.under_lock else POSTGRES_ROOT)
    trees = []
    # The views keep the kernel's frames; it is the layout that closes them.
    for view in load_views(source, choice, selection_of(stacks, options.Kernel.OPEN), callers):
        # A function that is small beside the whole, as most are beside idle time, still shows its callers.
        threshold = min(min_percent, view.percent(sum(view.stacks.values())) / 10) if upwards else min_percent
        opens_all = every_branch or upwards or choice.under_lock
        layout = Layout(threshold, depth, opens_all, kernel is options.Kernel.OPEN or upwards)
        trees.append((view, drill_down(view, layout)))
    print(write_drill_downs(trees, form, upwards), end="")
