"""Parse the arguments of a scenario's verbs."""

import argparse
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from pgdrill.benchmark.loads.script import PARAM_NAME, parse_duration
from pgdrill.errors import UsageError
from pgdrill.postgres.servers.cluster import RESERVED_SETTINGS
from pgdrill.postgres.servers.slow_disk import SlowDisk

_MAX_NAME_BYTES = 63
_MAX_FLUSH_SECONDS, _MAX_FLUSHES = 1, 1_000_000
_MAX_TRIES = 2**31 - 1
_UNPAUSABLE_OPTIONS = {
    "rate": "pgbench's -R would catch up after each pause",
    "latency_limit": "pgbench's -L would count each pause as lateness",
    "connect": "with pgbench's -C no client stays connected",
    "log": "the scenario uses pgbench's log itself",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{self.prog}: {message}")


@dataclass(frozen=True)
class ListenersCall:
    count: int
    channel: list[str]
    channels: int  # The number of extra channels that each listener has to itself.
    database: str
    user: str
    options: str
    host: str
    name: str  # The name of the listeners' group.
    drain: str | None
    check_order: bool
    idle: bool

    def channels_of(self, number: int) -> list[str]:
        names = [name.replace("{n}", str(number)) for name in self.channel or ["channel_1"]]
        for name in names:
            if not (name.isprintable() and 0 < len(name.encode()) <= _MAX_NAME_BYTES):
                rule = f"a channel's name has 1 to {_MAX_NAME_BYTES} printable bytes"
                raise UsageError(f"listeners: {rule}, not {name!r}")
        return [*dict.fromkeys(names), *(f"own_{number}_{index}" for index in range(self.channels))]


@dataclass(frozen=True)
class MeasureCall:
    command: list[str]
    at: dict[str, str]  # The labels that tell this point from the scenario's others.
    points: int  # How many points share the scenario's time.
    traced: bool
    clients: int  # The number of clients, as far as the command line tells.
    threads: int
    no_pause_reason: (
        str  # Why the command cannot be paused between turns, as far as the command line tells. Empty if it can.
    )
    throttled: bool  # Whether pgbench's -R sets the rate.
    can_log: bool  # Whether it is a pgbench whose log of transactions is free for pgdrill to use.
    files: list[str]  # pgbench's scripts, as they were named.
    builtins: list[str]


@dataclass(frozen=True)
class StandbyCall:
    sync: bool


def parse_standby(words: list[str]) -> StandbyCall:
    parser = _Parser("standby", add_help=False)
    parser.add_argument("--sync", action="store_true")
    return StandbyCall(parser.parse_args(words).sync)


def parse_disk(words: list[str]) -> SlowDisk | None:
    """Return None if the call changes nothing."""
    parser = _Parser("disk", add_help=False)
    parser.add_argument("--flush", default="host")
    parser.add_argument("--flushes", type=float, default=0)
    call = parser.parse_args(words)
    flush_seconds = 0 if call.flush == "host" else parse_duration(call.flush)
    if flush_seconds is None or flush_seconds > _MAX_FLUSH_SECONDS:
        parser.error(f"--flush takes host, or a time of up to {_MAX_FLUSH_SECONDS}s such as 2.5ms, not {call.flush!r}")
    if not (call.flushes == 0 or 1 <= call.flushes <= _MAX_FLUSHES):
        parser.error(f"--flushes is from 1 to {_MAX_FLUSHES:,} a second, or 0 for no limit")
    return SlowDisk(flush_seconds, call.flushes) if flush_seconds or call.flushes else None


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

    names = [Path(word).name for word in call.command]
    is_pgbench = "pgbench" in names
    start = names.index("pgbench") + 1 if is_pgbench else len(names)
    arguments = _with_plain_database(call.command[start:])
    options = _pgbench_options(arguments)
    if options.max_tries == 0:  # pgbench allows no limit only together with -T, and pgdrill also runs it with -t.
        arguments.append(f"--max-tries={_MAX_TRIES}")
    if options.limit is not None:
        parser.error("leave out pgbench's -T and -t: pgdrill adds one itself, and --time sets the total")
    reason = next((reason for option, reason in _UNPAUSABLE_OPTIONS.items() if getattr(options, option)), "")
    return MeasureCall(
        command=[*call.command[:start], *arguments],
        at=dict(label.split("=", 1) for label in call.at),
        points=call.of,
        traced=not call.untraced,
        clients=options.client,
        threads=max(1, options.jobs),
        no_pause_reason=reason if is_pgbench else "its command is not pgbench",
        throttled=bool(options.rate),
        can_log=is_pgbench and not options.log,
        files=[re.sub(r"@\d+$", "", name) for name in options.file],
        builtins=options.builtin + [name for name in (options.S, options.N) if name],
    )


def _pgbench_options(arguments: list[str]) -> argparse.Namespace:
    parser = _Parser("measure", add_help=False)
    parser.add_argument("-c", "--client", type=int, default=1)
    parser.add_argument("-j", "--jobs", type=int, default=1)
    parser.add_argument("-T", "--time", "-t", "--transactions", dest="limit")
    parser.add_argument("-R", "--rate")
    parser.add_argument("-L", "--latency-limit")
    parser.add_argument("-C", "--connect", action="store_true")
    parser.add_argument("-l", "--log", action="store_true")
    parser.add_argument("--max-tries", type=int, default=1)
    parser.add_argument("-f", "--file", action="append", default=[])
    parser.add_argument("-b", "--builtin", action="append", default=[])
    parser.add_argument("-S", action="store_const", const="select-only")
    parser.add_argument("-N", action="store_const", const="simple-update")
    for letter in "DFhIMpPsU":  # The other options are declared so that -nrc10 is taken apart as pgbench does it.
        parser.add_argument(f"-{letter}")
    for letter in "dinqrv":
        parser.add_argument(f"-{letter}", action="store_true")
    return parser.parse_known_args(arguments)[0]


def _with_plain_database(arguments: list[str]) -> list[str]:
    """Turn `-d NAME` into `NAME`, which every pgbench takes. Before 17, -d means --debug, and slows the load."""
    words, remaining = [], iter(arguments)
    for word in remaining:
        match = re.fullmatch(r"(?:-([ClnNqrSv]*)d|--dbname=?)(.*)", word, re.DOTALL)
        if not match:
            words.append(word)
            continue
        name = match[2] or next(remaining, "")
        if not name or name.startswith("-"):
            raise UsageError("measure: pgbench's -d needs the name of a database")
        words += [f"-{match[1]}", name] if match[1] else [name]
    return words


def parse_build_settings(words: list[str], builds: list[str]) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
    """Split `--set` into the settings for all builds and those by build. Only a build's name may hold a colon."""
    by_build: dict[str, list[str]] = {name: [] for name in ("", *builds)}
    for word in words:
        build, colon, _ = word.partition("=")[0].rpartition(":")
        if colon and build.strip() not in builds:
            raise UsageError(f"--set {build}:...: there is no build of that name. They are: {', '.join(builds)}")
        by_build[build.strip()].append(word[len(build + colon) :])
    parsed = {name: parse_settings(assignments, "--set") for name, assignments in by_build.items()}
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
