"""Options that several verbs share."""

import math
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pgdrill.benchmark.metrics import METRIC_NAMES
from pgdrill.errors import UsageError
from pgdrill.system.cores import allowed_cores
from pgdrill.tables import Format


class PinChoice(StrEnum):
    """A copy of `placement.Pin`, whose module is too slow to import for `--help`."""

    AUTO = "auto"
    APART = "apart"
    NONE = "none"


# mypy cannot follow an enum that is made from a list. Its members are strings.
if TYPE_CHECKING:
    from pgdrill.postgres.builds.recipe import BuildOptions

    MetricChoice = str
else:
    MetricChoice = StrEnum("MetricChoice", METRIC_NAMES)


@dataclass
class Compiling:
    """The options of every verb that compiles PostgreSQL."""

    parts: Annotated[
        list[str] | None,
        Option(
            "--with",
            metavar="LIST",
            help="Parts to add to a build: contrib, ssl, icu, zlib, lz4, zstd, readline, libxml.",
        ),
    ] = None
    cflags: Annotated[list[str] | None, Option(metavar="FLAGS", help="Compiler flags, after pgdrill's own.")] = None
    configure: Annotated[
        list[str] | None, Option(metavar="ARGS", help="More arguments for configure, or with --meson for meson setup.")
    ] = None
    meson: Annotated[bool, Option("--meson", help="Compile with Meson, from PostgreSQL 16 on.")] = False

    def parse(self) -> "BuildOptions":
        from pgdrill.postgres.builds.recipe import BuildOptions

        return BuildOptions.parse(self.parts or [], self.cflags or [], self.configure or [], self.meson)


def require_positive(numbers: dict[str, float | None]) -> None:
    for option, value in numbers.items():
        if value is not None and not 0 < value < math.inf:
            raise UsageError(f"{option} must be a number above 0")


def require_percentage(option: str, value: float | None) -> None:
    if value is not None and not 0 <= value < 100:
        raise UsageError(f"{option} takes a percentage from 0 to under 100")


def require_cores(pin: PinChoice) -> None:
    if pin is PinChoice.APART and len(allowed_cores()) < 2:
        raise UsageError("--pin apart needs two cores, and the CPUs that pgdrill may use are all on one")


def without_out(words: list[str]) -> list[str]:
    """Return a command line without --out and its value, which a second run could not use."""
    return [word for before, word in pairwise(["", *words]) if "--out" not in (before, word.partition("=")[0])]


FormatOption = Annotated[Format, Option("--format", help="Plain text fits an email.")]
RunArgument = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
SPEC_HELP = "stock, a shipped patch, or NAME=WHAT."
SourceOption = Annotated[
    str | None, Option(metavar="SRC", help="A PostgreSQL tarball, folder or git checkout, or release:18.")
]
MetricOption = Annotated[
    MetricChoice,
    Option(help="What a gate or a precision goes by. At a fixed rate, tps stands for latency and cpu together."),
]
ParamOption = Annotated[
    list[str] | None, Option(metavar="KEY=V[,V...]", help="A scenario's parameter. Several values sweep it.")
]
PinOption = Annotated[
    PinChoice,
    Option(
        help="Where processes run. auto: with one client each has a fixed CPU, and with more they are free. "
        "apart: the server has half of the cores and its clients the rest. none: always free."
    ),
]
AllowBusyOption = Annotated[
    bool, Option("--allow-busy", help="Give verdicts although other programs or the hypervisor take the CPUs.")
]
TcpOption = Annotated[
    bool, Option("--tcp", help="Clients connect over loopback, on a free port. They use TLS if the builds have it.")
]
ProbeOption = Annotated[
    list[str] | None, Option(metavar="FUNCTION", help="Count and time the calls of one of the server's functions.")
]
TimeoutOption = Annotated[
    float, Option(metavar="SECONDS", help="How long a scenario may be silent before it counts as hung.")
]
YesOption = Annotated[bool, Option("--yes", "-y", help="Install missing system packages without asking.")]
DsnOption = Annotated[
    str, Option(help="A libpq connection string or URI. PG* variables, service files and .pgpass apply.")
]
OsUserOption = Annotated[
    str | None, Option(metavar="USER", help="Connect as this system user, for peer authentication.")
]
_PID_HELP = "The postmaster as this host sees it, when the connection goes through a published port or a pooler."
PidOption = Annotated[int | None, Option("--pid", metavar="PID", min=1, max=2**22, help=_PID_HELP)]
RedactOption = Annotated[
    bool, Option("--redact", help="Hash the names of applications, users, databases, clients and channels.")
]
