from dataclasses import dataclass
from typing import Annotated

from typer import Option

from pgdrill.cli.profiles import options


@dataclass
class _ChoiceWithoutUnit(options.Choice):
    unit: None = None


def fold(
    source: options.InputArgument,
    choice: _ChoiceWithoutUnit,
    mark_kernel: Annotated[bool, Option("--mark-kernel", help="End kernel frames with _[k].")] = False,
    out: options.OutOption = None,
) -> None:
    """Print a profile as folded stacks, for FlameGraph or speedscope."""
    from pgdrill.cli.profiles.inputs import load_profiles
    from pgdrill.cli.profiles.output import print_folded, refuse_overwriting

    refuse_overwriting(out, source)
    (profile,) = load_profiles(source, choice, only_one=True)
    print_folded(profile, mark_kernel, out)
