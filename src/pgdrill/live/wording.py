"""What the findings share: how they name sessions and channels, and put the headroom into words."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from pgdrill.instruments.result import Finding
from pgdrill.instruments.tables import shown_sessions
from pgdrill.live.activity.sessions import SessionHistory, by_application
from pgdrill.live.results import Headroom, LimitName
from pgdrill.runs.names import iso
from pgdrill.runs.schema import SessionId
from pgdrill.tables import inexact, number

_MAX_NAMED = 3  # in a sentence
_MAX_LISTED = 100  # sessions or channels, in the JSON
_MIN_CHANNEL_SHARE = 0.1
LIMIT_NAMES: dict[LimitName, str] = {
    "commit-lock": "the commit lock",
    "cpu": "the CPUs",
    "disk": "the disk",
    "listeners": "a listener",
}

Span = tuple[float | None, float | None]  # Unix times


def attribute(
    finding: Finding, span: Span, sessions: list[SessionHistory], channels: list[str], sql: Sequence[str] = ()
) -> Finding:
    """Add to a finding when it happened, and the sessions, programs and channels behind it."""
    start, end = (iso(time) if time else None for time in span)
    ids = [session.who for session in sessions[:_MAX_LISTED]]
    programs = list(dict.fromkeys(who.program for who in ids if who.program))
    finding = replace(finding, start=start, end=end, sessions=ids, channels=channels[:_MAX_LISTED])
    return replace(finding, programs=programs, sql=list(sql))


def attribute_to_most(finding: Finding, span: Span, listeners: list[SessionHistory], channels: list[str]) -> Finding:
    """Attribute a finding to the application that has most of the listeners, and name it before the fix."""
    if group := max(by_application(listeners), key=len, default=[]):
        finding = replace(finding, text=f"{finding.problem} Most of them are {name_sessions(group)}. {finding.fix}")
    return attribute(finding, span, group, channels)


def name_sessions(sessions: Sequence[SessionHistory]) -> str:
    """Return a phrase such as `pid 7 of "cron" and 20 sessions of "shop"`."""
    phrases = []
    for group in by_application(sessions):
        count = f"pid {group[0].who.pid}" if len(group) == 1 else f"{len(group):,} sessions"
        application = name_application(group[0].who, [session.who.port for session in group])
        phrases.append(f"{count} of {application}" if application else count)
    return join_names(phrases)


def name_application(who: SessionId, ports: Sequence[int | None] = ()) -> str:
    """Return a phrase such as `"shop" (user app, database shop, from 10.0.0.7)`, or "" if nothing is known.

    The ports are given only for an application with no name, whose owner has to be found by them.
    """
    facts = {"user": who.user, "database": who.database, "from": "" if who.client == "local" else who.client}
    numbers = [] if who.application else [str(port) for port in ports if port]
    facts["ports" if len(numbers) > 1 else "port"] = join_names(numbers)
    name = f'the program "{who.program}"' if who.program else ""
    if who.application:
        name = f'"{who.application}"'
    if details := ", ".join(f"{word} {value}" for word, value in facts.items() if value):
        return f"{name or 'an application with no name'} ({details})"
    return name


def join_names(names: Sequence[str], separator: str = ", ", last_separator: str = " and ") -> str:
    """Return a phrase such as `a, b, c and 2 more`."""
    if len(names) > _MAX_NAMED:
        names = [*names[:_MAX_NAMED], f"{len(names) - _MAX_NAMED:,} more"]
    return separator.join(names[:-1]) + last_separator + names[-1] if len(names) > 1 else "".join(names)


def join_quoted(names: Iterable[str]) -> str:
    return join_names([f'"{name}"' for name in names])


def on_channels(channels: Sequence[str]) -> str:
    return f" on {'channels' if len(channels) > 1 else 'channel'} {join_quoted(channels)}" if channels else ""


def main_channels(senders: Iterable[SessionHistory]) -> list[str]:
    """Return the channels that have a large share of what the sessions send, the busiest first."""
    sent: Counter[str] = Counter()
    for session in senders:
        sent.update(session.notifies)
    threshold = min(_MIN_CHANNEL_SHARE * sent.total(), max(sent.values(), default=0))
    return [channel for channel, count in sent.most_common() if count >= threshold]


def listened_channels(listeners: Iterable[SessionHistory]) -> list[str]:
    return list(dict.fromkeys(channel for session in listeners for channel in session.listens_to))


def backlog(session: SessionHistory) -> str:
    kilobytes = (session.behind_bytes or 0) / 1000
    return f", {kilobytes:,.0f} kB behind" if kilobytes >= 1 else ""


def describe_headroom(headroom: Headroom) -> str:
    """Return sentences such as: The nearest limit is the disk, at 60% of its capacity. For a load of ..."""
    assert headroom.limit and headroom.used
    used = f"{headroom.used:.0%}" if headroom.used >= 0.01 else "under 1%"
    whose = "their" if headroom.limit == "cpu" else "its"
    text = f"The nearest limit is {LIMIT_NAMES[headroom.limit]}, at {used} of {whose} capacity."
    low, high = headroom.ceiling.low, headroom.ceiling.high
    if low and high:
        rates = f"{rounded(low)} to {rounded(high)} notifying commits a second"
        return f"{text} For a load of this shape, the ceiling is {rates}."
    if headroom.used_low == headroom.used_high:
        return text
    return f"{text} That comes from samples alone, and may be {headroom.used_low:.0%} to {headroom.used_high:.0%}."


def session_count(mean: float) -> str:
    """Write a mean number of sessions as the tables do."""
    return number(shown_sessions(mean))


def milliseconds(mean: float) -> float:
    """Return the mean time of a flush or a write, to be shown as 6.4 or 0.11."""
    return inexact(mean, 0.1 if mean >= 1 else 0.01) if mean >= 0.01 else mean


def rounded(value: float, digits: int = 2) -> str:
    """Return so many significant digits."""
    decimals = digits - 1 - math.floor(math.log10(value))
    return f"{round(value, decimals):,.{max(0, decimals)}f}"
