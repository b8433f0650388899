"""Options of the verbs that read profiles."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class RoleName(StrEnum):
    NOTIFIER = "notifier"
    LISTENER = "listener"
    OTHER = "other"


class Kernel(StrEnum):
    OPEN = "open"
    CLOSED = "closed"


class UnitChoice(StrEnum):
    NS = "ns"
    US = "us"
    MS = "ms"
    SAMPLES = "samples"


INPUT_HELP = "A run folder, perf.data, `perf script` text, folded stacks or bpftrace output; - is standard input."

Input = Annotated[str, typer.Argument(metavar="INPUT", help=INPUT_HELP)]
ScenarioOption = Annotated[str | None, typer.Option("--scenario", metavar="NAME", help="Of a run folder.")]
BuildOption = Annotated[list[str] | None, typer.Option("--build", metavar="NAME", help="Of a run folder.")]
ParamOption = Annotated[list[str] | None, typer.Option("--param", metavar="KEY=V", help="A point of a run's sweep.")]
RoleOption = Annotated[RoleName | None, typer.Option("--role", help="Of a run folder.  [default: all]")]
LinesOption = Annotated[bool, typer.Option("--lines", help="By source line. It takes a run folder or perf.data.")]
OffCpuOption = Annotated[bool, typer.Option("--off-cpu", help="Time spent asleep, instead of CPU time.")]
EventOption = Annotated[
    str | None, typer.Option("--event", metavar="NAME", help="A perf event or bpftrace map.  [default: the first]")
]
UnitOption = Annotated[UnitChoice | None, typer.Option("--unit", help="What folded stacks or a bpftrace map count.")]
RootOption = Annotated[
    str | None, typer.Option("--root", metavar="FUNCTION", help="Start at this function; `all` is the very top.")
]
FocusOption = Annotated[
    list[str] | None, typer.Option("--focus", metavar="PATTERN", help="Keep stacks with this function, or regex.")
]
IgnoreOption = Annotated[
    list[str] | None, typer.Option("--ignore", metavar="PATTERN", help="Drop stacks with this function, or regex.")
]
KernelOption = Annotated[
    Kernel, typer.Option("--kernel", help="Closed counts the kernel as the function that entered it.")
]
MinPercentOption = Annotated[
    float, typer.Option("--min-percent", min=0, max=100, help="Hide what has a smaller share.")
]
DepthOption = Annotated[int | None, typer.Option("--depth", min=0, help="Levels below the first.")]
LimitOption = Annotated[int, typer.Option("--limit", min=0, help="Rows of the ranking; 0 is all.")]
OutOption = Annotated[
    Path | None, typer.Option("--out", "-o", metavar="FILE", help="Write here.  [default: standard output]")
]
