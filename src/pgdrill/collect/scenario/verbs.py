"""The arguments of a scenario's verbs."""

import argparse
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from pgdrill.collect.cluster import RESERVED_SETTINGS
from pgdrill.collect.scenario.script import PARAM_NAME
from pgdrill.errors import UsageError

_MAX_CHANNEL_BYTES = 63


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{self.prog}: {message}")


@dataclass(frozen=True)
class ListenersCall:
    count: int
    channel: str
    drain: str | None
    check_order: bool

    def channel_of(self, number: int) -> str:
        name = self.channel.replace("{n}", str(number))
        if not (name.isprintable() and 0 < len(name.encode()) <= _MAX_CHANNEL_BYTES):
            raise UsageError(f"listeners: a channel's name has 1 to {_MAX_CHANNEL_BYTES} printable bytes, not {name!r}")
        return name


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


def parse_listeners(words: list[str]) -> ListenersCall:
    parser = _Parser("listeners", add_help=False)
    parser.add_argument("count", type=int)
    parser.add_argument("--channel", default="channel_1")
    parser.add_argument("--drain")
    parser.add_argument("--check-order", action="store_true")
    call = ListenersCall(**vars(parser.parse_args(words)))
    if not 0 <= call.count <= 100_000:
        parser.error(f"the count is from 0 to 100,000, not {call.count}")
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

    pgbench = _Parser("measure", add_help=False, allow_abbrev=False)
    pgbench.add_argument("-c", "--client", type=int, default=1)
    pgbench.add_argument("-j", "--jobs", type=int, default=1)
    pgbench.add_argument("-T", "--time", "-t", "--transactions", dest="limit")
    names = [Path(word).name for word in call.command]
    options, _ = pgbench.parse_known_args(call.command[names.index("pgbench") + 1 :] if "pgbench" in names else [])
    if options.limit is not None:
        parser.error("leave out pgbench's -T and -t: pgdrill adds one to each slice, and --time sets the total")
    at = dict(label.split("=", 1) for label in call.at)
    return MeasureCall(call.command, at, call.of, not call.untraced, options.client, max(1, options.jobs))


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
