"""Options of the verbs that read profiles. A verb that takes one of the dataclasses gets its fields as options."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class RoleName(StrEnum):
    NOTIFIER = "notifier"
    LISTENER = "listener"
    OTHER = "other"


class Kernel(StrEnum):
    OPEN = "open"
    CLOSED = "closed"


class Unit(StrEnum):
    NS = "ns"
    US = "us"
    MS = "ms"
    SAMPLES = "samples"


_INPUT_HELP = (
    "A run folder, perf.data, `perf script` text, folded stacks, bpftrace or bcc output, a flame graph's SVG, "
    "perf's flame graph page, gdb backtraces or a pprof profile; - is standard input."
)
InputArgument = Annotated[str, Argument(metavar="INPUT", help=_INPUT_HELP)]
ScenarioOption = Annotated[str | None, Option(metavar="NAME", help="Of a run folder.")]
BuildOption = Annotated[list[str] | None, Option("--build", metavar="NAME", help="Of a run folder.")]
ParamOption = Annotated[list[str] | None, Option("--param", metavar="KEY=V", help="A point of a run's sweep.")]
_EVENT_HELP = "A perf event, bpftrace map or pprof sample type.  [default: the first, or pprof's default]"
_Event = Annotated[str | None, Option(metavar="NAME", help=_EVENT_HELP)]
_Root = Annotated[str | None, Option(metavar="FUNCTION", help="Start at this function; `all` is the very top.")]
_Focus = Annotated[list[str] | None, Option(metavar="PATTERN", help="Keep stacks with this function, or regex.")]
_Ignore = Annotated[list[str] | None, Option(metavar="PATTERN", help="Drop stacks with this function, or regex.")]
LinesOption = Annotated[bool, Option("--lines", help="By source line. It takes a run folder or perf.data.")]
KernelOption = Annotated[Kernel, Option(help="Closed counts the kernel as the function that entered it.")]
MinPercentOption = Annotated[float, Option(min=0, max=100, help="Hide what has a smaller share.")]
DepthOption = Annotated[int | None, Option(min=0, help="Levels below the first.")]
LimitOption = Annotated[int, Option(min=0, help="Rows of the ranking; 0 is all.")]
OutOption = Annotated[
    Path | None, Option("--out", "-o", metavar="FILE", help="Write here.  [default: standard output]")
]


@dataclass
class Choice:
    """Which profiles to read from an input."""

    scenario: ScenarioOption = None
    builds: BuildOption = None
    params: ParamOption = None
    role: Annotated[RoleName | None, Option(help="Of a run folder.  [default: all]")] = None
    off_cpu: Annotated[bool, Option("--off-cpu", help="Time spent asleep, instead of CPU time.")] = False
    under_lock: Annotated[
        bool,
        Option("--under-lock", help="Of a run folder: only the time in which the commit lock is held or handed on."),
    ] = False
    event: _Event = None
    unit: Annotated[Unit | None, Option(help="What folded stacks, an SVG or a bpftrace map count.")] = None
    lines: bool = False  # set by the verbs that have --lines


@dataclass
class StackFilter:
    root: _Root = None
    focus: _Focus = None
    ignore: _Ignore = None
