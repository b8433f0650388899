"""Which trigger, function or statement is behind some sessions' notifications, and how a finding names it."""

from collections.abc import Sequence

from msgspec.structs import replace

from pgdrill.instruments.result import Finding, Source
from pgdrill.instruments.sources.readings import Sender
from pgdrill.live.activity.sessions import SessionHistory
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.wording import join_names

_MAX_SOURCES = 20


def senders_of(sessions: Sequence[SessionHistory], channels: Sequence[str], live: LiveEvidence) -> list[Sender]:
    """Return what these sessions notify these channels with. Either list may be empty, if it is not known."""
    applications = {session.who.as_application() for session in sessions}
    databases = {who.database for who in applications}
    candidates = [sender for sender in live.senders if not databases or sender.database in databases]
    theirs = [sender for sender in candidates if live.senders[sender] & applications]
    used, guessed = ([sender for sender in theirs if sender.is_guess == is_guess] for is_guess in (False, True))
    # Samples may miss the statement that fires a trigger. The server's statistics still show that its table is written.
    written = [sender for sender in candidates if not (sender.is_guess or (applications and live.senders[sender]))]
    if not channels:
        return (used or written or guessed)[:_MAX_SOURCES] if sessions else []
    found = []
    for channel in channels:
        ranked = (
            [sender for sender in used if channel in sender.channels],
            [sender for sender in used if sender.may_notify(channel)],
            [sender for sender in written if channel in sender.channels],
            [sender for sender in written if sender.may_notify(channel)],
            guessed,
        )
        found += next(filter(None, ranked), [])
    return list(dict.fromkeys(found))[:_MAX_SOURCES]


def senders_on(channels: Sequence[str], live: LiveEvidence) -> list[Sender]:
    """Return what notifies these channels, whoever runs it."""
    sessions = [session for session in live.sessions.values() if not set(channels).isdisjoint(session.notifies)]
    return senders_of(sessions, channels, live) if channels else []


def with_sources(finding: Finding, senders: Sequence[Sender], sql: Sequence[str] = ()) -> Finding:
    """Name the senders between a finding's evidence and its fix."""
    sources = list(dict.fromkeys(map(_source, senders)))
    text = finding.text
    if sources:
        opening = "The source is" if len(sources) == 1 else "The sources are"
        if all(sender.is_guess for sender in senders):
            opening = "The trigger or function could not be identified. It may be run by"
        text = f"{finding.problem} {opening} {join_names(list(map(_describe, sources)))}. {finding.fix}"
    return replace(finding, text=text, sources=sources, sql=list(sql))


def _source(sender: Sender) -> Source:
    function = str(sender.function or "")
    if sender.kind == "function":
        return Source(kind="function", name=function, database=sender.database)
    table = str(sender.table or "")
    return Source(kind=sender.kind, name=sender.name, table=table, function=function, database=sender.database)


def _describe(source: Source) -> str:
    if source.kind == "statement":
        return f"the statement `{source.name}`"
    table = f' on table "{source.table}"' if source.table else ""
    function = f" (function {source.function})" if source.function not in ("", source.name) else ""
    return f'the {source.kind} "{source.name}"{table}{function}'
