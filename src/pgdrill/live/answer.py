"""The answer that opens an attach's output: whether NOTIFY is the server's problem, and what limits it."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from pgdrill.instruments.result import Severity
from pgdrill.instruments.waits.readings import WaitEvents
from pgdrill.instruments.waits.summary import WAITS
from pgdrill.live.activity.queue import queue_percent
from pgdrill.live.activity.view import LongLockWaits
from pgdrill.live.causes import has_slow_holder
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.host_causes import HOST_CAUSES
from pgdrill.live.incident.span import Incident
from pgdrill.live.results import KeyFigures, LiveResult
from pgdrill.live.wording import describe_headroom, join_quoted, session_count
from pgdrill.runs.schema import Capture, Measurement
from pgdrill.system.durations import duration
from pgdrill.tables import number

# A gap between two samples is too long at some multiple of the usual interval, which grows with the number of sessions.
_GAP_FACTOR, _MIN_GAP_SECONDS, _MAX_GAP_SECONDS = 4, 2, 5
_MAX_BLIND_SHARE = 0.25
_MIN_MEAN_WAITERS = 0.25
_MAX_EVENTS = 4
_SEEN_ON_THE_HOST = {
    "cpu-throttled": "a CPU quota",
    "cpu-contention": "other programs, or the hypervisor, taking the CPUs",
    "memory-pressure": "too little memory",
    "slow-disk": "a slow disk. A holder that waits for a CPU shows the same wait events",
}
_MEANINGS = {
    "Lock/transactionid": "for a row that another transaction has changed",
    "Lock/tuple": "for their turn at a row",
    "Lock/relation": "for a table's lock",
    "Lock/advisory": "for an advisory lock",
    "Lock/object": "for a lock on a database object, other than the commit lock",
    "IPC/SyncRep": "for a synchronous standby",
    "Timeout/PgSleep": "in pg_sleep()",
    "CPU": "running, or waiting for a CPU",
    "idle in transaction": "for their client, within a transaction",
}


class Answer(Struct, kw_only=True):
    severity: Severity = "info"  # of the worst finding
    text: str
    checked: list[str] = []  # what was found to be in order, if NOTIFY is not the problem
    instead: list[str] = []  # what sessions wait for in that case
    blind: str | None = None  # why pgdrill may have missed something, whatever it found
    headroom: str = ""  # how much of the nearest limit is used, or why that is not known
    not_ruled_out: list[str] = []  # the causes of a queue that pgdrill could not look for
    incident: str = ""  # why a watch recorded this, and which time was judged


def answer(result: LiveResult, figures: KeyFigures, live: LiveEvidence, incident: Incident | None) -> Answer:
    headroom = f"There is no figure, because {result.not_measured.get('headroom')}."
    if result.headroom.used is not None:
        headroom = describe_headroom(result.headroom)
    verdict, not_ruled_out = _verdict(result, figures, live), _not_ruled_out(live)
    doubt = " The queue at the commit lock may have a cause that pgdrill could not see." if not_ruled_out else ""
    span = incident.describe(live.samples[-1].at) if incident else ""
    return replace(verdict, text=verdict.text + doubt, headroom=headroom, not_ruled_out=not_ruled_out, incident=span)


def _verdict(result: LiveResult, figures: KeyFigures, live: LiveEvidence) -> Answer:
    blind = _why_blind(live)
    if result.harmful_findings:
        return Answer(severity=result.findings[0].severity, text=_headline(result), blind=blind)
    if blind:
        text = f"pgdrill cannot tell whether NOTIFY is this server's problem, because {blind}."
        return Answer(text=text, blind=blind)
    caveat = ", as far as SQL alone can show" if result.notifications_per_second is None else ""
    text = f"NOTIFY is not this server's problem{caveat}. It was watched for {duration(max(live.seconds, 1))}."
    return Answer(text=text, checked=list(_checked(result, figures, live)), instead=list(_other_waits(result, live)))


def _headline(result: LiveResult) -> str:
    causes = [name for name in result.harmful_findings if name in HOST_CAUSES]
    amplifiers = [finding.id for finding in result.findings if finding.amplifies in causes]
    others = [name for name in result.harmful_findings if name not in (*causes, *amplifiers)]
    if others == ["near-ceiling"]:
        return "This server is near its ceiling for NOTIFY: near-ceiling."
    if not causes:
        return f"NOTIFY is hurting this server: {', '.join(others)}."
    text = f"This server is slowed by something other than NOTIFY: {', '.join(causes)}."
    if amplifiers:
        text += f" A queue at the commit lock follows from that: {', '.join(amplifiers)}."
    return f"{text} NOTIFY also does harm of its own: {', '.join(others)}." if others else text


def _not_ruled_out(live: LiveEvidence) -> list[str]:
    """Whatever slows the commit lock's holder makes a queue, and most such causes show only on the host."""
    if not live.view.pileups or has_slow_holder(live):
        return []
    unseen = {} if live.strain.host else dict(_SEEN_ON_THE_HOST)
    if not live.view.workload:
        unseen["checkpoint-pressure"] = "frequent checkpoints"
    if not (live.strain.host or (live.view.workload and live.view.workload.connections_per_second is not None)):
        unseen["connection-storm"] = "clients that connect very often"
    return [f"{name}: {meaning}." for name, meaning in unseen.items()]


def _why_blind(live: LiveEvidence) -> str | None:
    warnings = {notice.id for notice in live.run.warnings}
    if "hidden-sessions" in warnings:
        return "this role sees only its own sessions. Grant it pg_monitor"
    if "standby" in warnings:
        return "it is a standby, which runs no LISTEN or NOTIFY. Attach to the primary"
    return unsampled_time(live.captures) or (None if live.samples else "it was not sampled even once")


def unsampled_time(measurements: Iterable[Measurement]) -> str | None:
    """Return a clause that says for how long the server gave no sample, if that is too long to call it healthy."""
    captures = [capture for capture in measurements if isinstance(capture, Capture)]
    readings = (reading for capture in captures for reading in capture.readings_of(WaitEvents))
    samples = sorted(sample.at for reading in readings for sample in reading.samples)
    edges = [edge for capture in captures for edge in (capture.start, capture.end) if edge]
    if not edges:
        return None
    times = sorted([min(edges), *samples, max(edges)])
    gaps = [later - earlier for earlier, later in itertools.pairwise(times)]
    usual = statistics.median_low(gaps) if samples else 0
    blind = sum(gap for gap in gaps if gap > min(_MAX_GAP_SECONDS, max(_MIN_GAP_SECONDS, _GAP_FACTOR * usual)))
    span = times[-1] - times[0]
    if blind <= _MAX_BLIND_SHARE * span:
        return None
    return f"the server did not answer pgdrill's session for {duration(blind)} of {duration(span)}"


def _checked(result: LiveResult, figures: KeyFigures, live: LiveEvidence) -> Iterator[str]:
    mean, peak = result.part(WAITS).lock_waiters, figures.peak_lock_waiters
    yield f"The commit lock: {session_count(mean or 0)} sessions waited for it on average, and {peak} at most."
    if long_waits := live.view.long_lock_waits:
        yield _earlier_waits(long_waits)
    if live.view.queue:
        yield f"The notification queue: {queue_percent(live.view.queue.peak)} full at most."
    seen = "" if live.view.all_listeners_known else " seen"
    delay = "" if figures.max_late_seconds is None else f", none more than {duration(figures.max_late_seconds, 1)} late"
    yield f"Listeners: {figures.listeners:,}{seen}{delay}."
    if host := live.view.host:
        busy, server = host.cpu.busy / host.cpu.cpus, host.cpu.server / host.cpu.cpus
        yield f"The host: its CPUs were {busy:.0%} busy, and the server used {server:.0%}."
    rate, cpu_us = result.notifications_per_second, result.per_notify.cpu_us
    if rate is not None:
        cores = f", which take {cpu_us * rate / 1e6:.0%} of a core" if cpu_us else ""
        listens = live.view.rates.listens_per_second or 0
        yield f"Traffic: {number(rate)} NOTIFY a second{cores}, and {number(listens)} LISTEN."


def _earlier_waits(waits: LongLockWaits) -> str:
    """An attach sees only its own minutes. The server's counters tell whether there was trouble before them."""
    since = f" since {waits.earlier_since[:16].replace('T', ' ')} UTC" if waits.earlier_since else ""
    what = f"for a lock on an object, such as the commit lock, took over {waits.min_seconds:g} s"
    if not waits.earlier:
        return f"Earlier: by pg_stat_lock, no wait {what}{since}."
    counted = f"{waits.earlier:,} wait{'s' if waits.earlier > 1 else ''} {what}{since}"
    return f"Earlier, though: by pg_stat_lock, {counted}. `pgdrill watch` would catch the next pile-up."


def _other_waits(result: LiveResult, live: LiveEvidence) -> Iterator[str]:
    waiting: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for application in live.view.applications:
        for event, sessions in application.other_waiting.items():
            waiting[event][application.application or application.program or "no name"] += sessions
    totals: defaultdict[str, float] = defaultdict(float)  # of the rows in the table of wait events
    for share in result.part(WAITS).other_events or []:
        totals[share.event] += share.sessions
    for event in sorted(waiting, key=lambda event: -sum(waiting[event].values()))[:_MAX_EVENTS]:
        if (total := totals.get(event, sum(waiting[event].values()))) >= _MIN_MEAN_WAITERS:
            names = join_quoted(name for name, sessions in waiting[event].items() if sessions >= total / 5)
            meaning = f", {_MEANINGS[event]}" if event in _MEANINGS else ""
            yield f"{event}: {session_count(total)} sessions on average{meaning}" + (f" ({names})." if names else ".")
