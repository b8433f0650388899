"""The arguments of a scenario's verbs."""

import argparse
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from pgdrill.benchmark.loads.script import PARAM_NAME
from pgdrill.errors import UsageError
from pgdrill.postgres.servers.cluster import RESERVED_SETTINGS

_MAX_NAME_BYTES = 63
_MOST_TRIES = 2**31 - 1
_UNSTEADY_OPTIONS = [
    (["-R", "--rate"], True, "pgbench's -R would catch up after each pause"),
    (["-L", "--latency-limit"], True, "pgbench's -L would count each pause as lateness"),
    (["-C", "--connect"], False, "with pgbench's -C no client stays connected"),
    (["-l", "--log"], False, "the scenario uses pgbench's log itself"),
]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{self.prog}: {message}")


@dataclass(frozen=True)
class ListenersCall:
    count: int
    channel: list[str]
    channels: int
    """More for each listener, of its own."""
    database: str
    user: str
    options: str
    host: str
    name: str
    """Of their group."""
    drain: str | None
    check_order: bool
    idle: bool

    def channels_of(self, number: int) -> list[str]:
        names = [name.replace("{n}", str(number)) for name in self.channel or ["channel_1"]]
        for name in names:
            if not (name.isprintable() and 0 < len(name.encode()) <= _MAX_NAME_BYTES):
                raise UsageError(
                    f"listeners: a channel's name has 1 to {_MAX_NAME_BYTES} printable bytes, not {name!r}"
                )
        return [*dict.fromkeys(names), *(f"own_{number}_{more}" for more in range(self.channels))]


@dataclass(frozen=True)
class MeasureCall:
    command: list[str]
    at: dict[str, str]
    """Tells this point from the scenario's others."""
    points: int
    """How many points share the scenario's time."""
    traced: bool
    clients: int
    """As far as the command line tells."""
    threads: int
    unsteady: str
    """Why the command cannot be paused between turns, as far as its words tell. Empty if it can."""
    throttled: bool
    """Whether pgbench's -R sets the pace."""
    can_log: bool
    """Whether it is a pgbench whose log of transactions is free for pgdrill to use."""
    files: list[str]
    """pgbench's scripts, as they were named."""
    builtins: list[str]


def parse_listeners(words: list[str]) -> ListenersCall:
    parser = _Parser("listeners", add_help=False)
    parser.add_argument("count", type=int)
    parser.add_argument("--channel", action="append", default=[])
    parser.add_argument("--channels", type=int, default=0)
    parser.add_argument("--database", default="postgres")
    for option in ("--user", "--options", "--host", "--name"):
        parser.add_argument(option, default="")
    parser.add_argument("--drain")
    parser.add_argument("--check-order", action="store_true")
    parser.add_argument("--idle", action="store_true")
    call = ListenersCall(**vars(parser.parse_args(words)))
    for what, count in {"the count": call.count, "--channels": call.channels}.items():
        if not 0 <= count <= 100_000:
            parser.error(f"{what} is from 0 to 100,000, not {count}")
    if not (call.database + call.user + call.options + call.name).isprintable():
        parser.error("the names of the group, the database and the user, and PGOPTIONS, must be printable")
    if not 0 < len(call.database.encode()) <= _MAX_NAME_BYTES:
        parser.error(f"a database's name has 1 to {_MAX_NAME_BYTES} bytes")
    return call


def parse_measure(words: list[str]) -> MeasureCall:
    parser = _Parser("measure", add_help=False)
    parser.add_argument("--at", action="append", default=[])
    parser.add_argument("--of", type=int, default=1)
    parser.add_argument("--untraced", action="store_true")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    call = parser.parse_args(words)
    if not call.command or call.of < 1:
        parser.error("expected [--at NAME=VALUE] [--of POINTS] [--untraced] COMMAND...")
    for label in call.at:
        if not (re.fullmatch(f"{PARAM_NAME}=.+", label) and label.isprintable()):
            parser.error(f"--at takes NAME=VALUE, not {label!r}")

    pgbench = _Parser("measure", add_help=False)
    pgbench.add_argument("-c", "--client", type=int, default=1)
    pgbench.add_argument("-j", "--jobs", type=int, default=1)
    pgbench.add_argument("-T", "--time", "-t", "--transactions", dest="limit")
    for spellings, takes_value, reason in _UNSTEADY_OPTIONS:
        pgbench.add_argument(*spellings, dest=reason, action="store" if takes_value else "store_true")
    pgbench.add_argument("--max-tries", type=int, default=1)
    pgbench.add_argument("-f", "--file", action="append", default=[])
    pgbench.add_argument("-b", "--builtin", action="append", default=[])
    for letter in "DFhIMpPsU":  # so that a cluster such as -nrc10 is taken apart as pgbench does
        pgbench.add_argument(f"-{letter}")
    for letter in "dinNqrSv":
        pgbench.add_argument(f"-{letter}", action="store_true")
    names = [Path(word).name for word in call.command]
    start = names.index("pgbench") + 1 if "pgbench" in names else len(names)
    arguments = _with_plain_database(call.command[start:])
    options, _ = pgbench.parse_known_args(arguments)
    if options.max_tries == 0:  # pgbench allows no limit only together with -T, and pgdrill also runs it with -t.
        arguments.append(f"--max-tries={_MOST_TRIES}")
    if options.limit is not None:
        parser.error("leave out pgbench's -T and -t: pgdrill adds one itself, and --time sets the total")
    at = dict(label.split("=", 1) for label in call.at)
    reasons = [reason for *_, reason in _UNSTEADY_OPTIONS if getattr(options, reason)]
    unsteady = next(iter(reasons), "") if "pgbench" in names else "its command is not pgbench"
    throttled, *_, logs = (bool(getattr(options, reason)) for *_, reason in _UNSTEADY_OPTIONS)
    return MeasureCall(
        [*call.command[:start], *arguments],
        at,
        call.of,
        not call.untraced,
        options.client,
        max(1, options.jobs),
        unsteady,
        throttled=throttled,
        can_log="pgbench" in names and not logs,
        files=[re.sub(r"@\d+$", "", name) for name in options.file],
        builtins=options.builtin + ["select-only"] * options.S + ["simple-update"] * options.N,
    )


def _with_plain_database(arguments: list[str]) -> list[str]:
    """Turns `-d NAME` into `NAME`, which every pgbench takes. Before 17, -d means --debug, and slows the load."""
    words, remaining = [], iter(arguments)
    for word in remaining:
        found = re.fullmatch(r"(?:-([ClnNqrSv]*)d|--dbname=?)(.*)", word, re.DOTALL)
        if not found:
            words.append(word)
            continue
        name = found[2] or next(remaining, "")
        if not name or name.startswith("-"):
            raise UsageError("measure: pgbench's -d needs the name of a database")
        words += [f"-{found[1]}", name] if found[1] else [name]
    return words


def parse_build_settings(words: list[str], builds: list[str]) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
    """`--set`: those for every build, and those for one. A build's name may hold a colon, and a setting's may not."""
    by_build: dict[str, list[str]] = {name: [] for name in ("", *builds)}
    for word in words:
        build, colon, _ = word.partition("=")[0].rpartition(":")
        if colon and build.strip() not in builds:
            raise UsageError(f"--set {build}:...: there is no build of that name. They are: {', '.join(builds)}")
        by_build[build.strip()].append(word[len(build + colon) :])
    parsed = {name: parse_settings(its, "--set") for name, its in by_build.items()}
    return parsed.pop(""), parsed


def parse_settings(words: list[str], origin: str) -> dict[str, str]:
    settings = {}
    for word in words:
        name, equals, value = (part.strip() for part in word.partition("="))
        name = name.lower()
        if not (equals and re.fullmatch(r"[a-z_][a-z0-9_.]*", name) and value.isprintable()):
            raise UsageError(f"{origin} {word}: expected NAME=VALUE")
        if name in RESERVED_SETTINGS:
            raise UsageError(f"{origin} {word}: pgdrill needs to set {name} itself")
        if name == "max_connections" and not (value.isdecimal() and int(value) > 0):
            raise UsageError(f"{origin} {word}: expected a number")
        settings[name] = value
    return settings
