import sys
from dataclasses import dataclass
from typing import Annotated

from typer import Option

from pgdrill.cli.profiles import options
from pgdrill.errors import UsageError


@dataclass
class _FoldChoice(options.Choice):
    unit: Annotated[
        options.Unit | None, Option(help="For --pprof: what folded stacks, an SVG or a bpftrace map count.")
    ] = None


def fold(
    source: options.InputArgument,
    choice: _FoldChoice,
    mark_kernel: Annotated[bool, Option("--mark-kernel", help="End kernel frames with _[k].")] = False,
    pprof: Annotated[
        bool, Option("--pprof", help="Write a gzipped profile.proto, for Pyroscope, Parca and `go tool pprof`.")
    ] = False,
    out: options.OutOption = None,
) -> None:
    """Print a profile as folded stacks, for FlameGraph or speedscope, or write it for pprof."""
    from pgdrill.cli.profiles.inputs import load_profiles
    from pgdrill.cli.profiles.output import print_folded, print_pprof, refuse_overwriting

    if choice.unit and not pprof:
        raise UsageError("--unit is for --pprof: folded stacks have no unit")
    if pprof and out is None and sys.stdout.isatty():
        raise UsageError("--pprof writes a binary file: name it with -o FILE")
    refuse_overwriting(out, source)
    (profile,) = load_profiles(source, choice, only_one=True)
    if pprof:
        print_pprof(profile, mark_kernel, out)
    else:
        print_folded(profile, mark_kernel, out)
