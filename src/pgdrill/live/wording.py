"""What the findings share: how they are made, and how they name sessions and channels."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from pgdrill.instruments.result import Finding
from pgdrill.live.activity.sessions import SessionHistory, by_party
from pgdrill.runs.names import iso
from pgdrill.runs.schema import SessionId

_NAMED = 3
_MOST_SESSIONS = 100
_CHANNEL_SHARE = 0.1


def attribute(
    finding: Finding,
    when: tuple[float | None, float | None],
    sessions: Iterable[SessionHistory],
    channels: Iterable[str] = (),
    detail: str = "",
) -> Finding:
    """Add when it happened, and the sessions and channels behind it. `detail` is a sentence for before the fix."""
    start, end = (iso(time) if time else None for time in when)
    return replace(
        finding,
        text=f"{finding.problem} {detail} {finding.fix}" if detail else finding.text,
        start=start,
        end=end,
        sessions=[session.who for session in sessions][:_MOST_SESSIONS],
        channels=list(dict.fromkeys(channels))[:_MOST_SESSIONS],
    )


def application(who: SessionId) -> str:
    """Such as `"shop" (user app, database shop, from 10.0.0.7)`."""
    details = [f"user {who.user}"] * bool(who.user) + [f"database {who.database}"] * bool(who.database)
    details += [f"from {who.client}"] * (who.client not in ("", "local"))
    name = f'"{who.application}"' if who.application else "an application with no name"
    return f"{name} ({', '.join(details)})" if details else name * bool(who.application)


def most_of_them(sessions: Sequence[SessionHistory]) -> str:
    return f"Most of them are {parties(sessions)}." if sessions else ""


def parties(sessions: Sequence[SessionHistory]) -> str:
    def party(who: SessionId, group: list[SessionHistory]) -> str:
        count = f"pid {group[0].who.pid}" if len(group) == 1 else f"{len(group):,} sessions"
        return f"{count} of {application(who)}" if application(who) else count

    return some([party(who, group) for who, group in by_party(sessions).items()])


def some(items: Sequence[str], separator: str = ", ") -> str:
    more = [f"{len(items) - _NAMED:,} more"] if len(items) > _NAMED else []
    *first, last = [*items[:_NAMED], *more] or [""]
    return f"{separator.join(first)}{separator.strip(', ')} and {last}" if first else last


def on_channels(channels: Sequence[str]) -> str:
    quoted = [f'"{channel}"' for channel in channels]
    return f" on channel{'s' * (len(quoted) > 1)} {some(quoted)}" if quoted else ""


def main_channels(senders: Iterable[SessionHistory]) -> list[str]:
    sent: Counter[str] = Counter()
    for one in senders:
        sent.update(one.notifies or {})
    least = min(_CHANNEL_SHARE * sent.total(), max(sent.values(), default=0))
    return [channel for channel, count in sent.most_common() if count >= least]


def heard_channels(listeners: Iterable[SessionHistory]) -> list[str]:
    return list(dict.fromkeys(channel for one in listeners for channel in one.listens_to))


def backlog(one: SessionHistory) -> str:
    if not one.behind_bytes:
        return ""
    return f", {one.behind_bytes / 1000:,.0f} kB behind" if one.behind_bytes >= 1000 else ""
