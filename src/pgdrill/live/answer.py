"""Say first whether NOTIFY is a live server's problem."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pgdrill.instruments.result import SEVERITIES
from pgdrill.instruments.waits.summary import WAITS
from pgdrill.live.blind_time import blind_spell
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import Answer, LiveResult
from pgdrill.live.wording import some
from pgdrill.runs.schema import Notice

_FEWEST_WAITING = 0.25  # sessions, on average
_MOST_EVENTS = 4
_MEANINGS = {
    "Lock/transactionid": "for a row that another transaction has changed",
    "Lock/tuple": "for their turn at a row",
    "Lock/relation": "for a table's lock",
    "Lock/advisory": "for an advisory lock",
    "Lock/object": "for a lock on a database object",
    "IPC/SyncRep": "for a synchronous standby",
    "Timeout/PgSleep": "in pg_sleep()",
    "CPU": "running, or waiting for a CPU",
    "idle in transaction": "for their client, within a transaction",
}


def answer(result: LiveResult, live: LiveEvidence, warnings: Sequence[Notice]) -> Answer:
    blind = _why_blind(live, warnings)
    if harmful := [one for one in result.findings if one.severity != "info"]:
        worst = max((one.severity for one in harmful), key=SEVERITIES.index)
        text = f"NOTIFY is hurting this server: {', '.join(one.id for one in harmful)}."
        return Answer(severity=worst, text=text, checked=[], instead=[], blind=blind)
    if blind:
        text = f"pgdrill cannot tell whether NOTIFY is this server's problem, because {blind}."
        return Answer(severity="info", text=text, checked=[], instead=[], blind=blind)
    limit = ", as far as SQL alone can show" if result.notifications_per_second is None else ""
    text = f"NOTIFY is not this server's problem{limit}. It was watched for {max(live.seconds, 1):,.0f} s."
    return Answer(severity="info", text=text, checked=list(_checked(result, live)), instead=list(_instead(live)))


def _why_blind(live: LiveEvidence, warnings: Sequence[Notice]) -> str | None:
    ids = {notice.id for notice in warnings}
    if "hidden-sessions" in ids:
        return "this role sees only its own sessions. Grant it pg_monitor"
    if "standby" in ids:
        return "it is a standby, which runs no LISTEN or NOTIFY. Attach to the primary"
    return blind_spell(live.captures) or (None if live.samples else "it was not sampled even once")


def _checked(result: LiveResult, live: LiveEvidence) -> Iterator[str]:
    view = live.view
    if live.samples:
        mean, peak = result.part(WAITS).lock_waiters, max(sample.lock_waiters for sample in live.samples)
        yield f"The commit lock: {mean:.2f} sessions waited for it on average, and {peak} at most."
    if view.queue:
        yield f"The notification queue: {view.queue.peak:.4%} full at most."
    late = [one.late_seconds for one in result.listeners if one.late_seconds is not None]
    known = "" if view.all_listeners_known else " seen"
    delay = f", none more than {max(late):.1f} s late" if late else ""
    yield f"Listeners: {len(result.listeners):,}{known}{delay}."
    if (rate := result.notifications_per_second) is not None:
        cores = f", which take {cpu * rate / 1e6:.0%} of a core" if (cpu := result.per_notify.cpu_us) else ""
        yield f"Traffic: {rate:,.0f} NOTIFY a second{cores}, and {view.rates.listens_per_second or 0:,.0f} LISTEN."


def _instead(live: LiveEvidence) -> Iterator[str]:
    waiting: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for one in live.view.applications:
        for event, sessions in one.waiting.items():
            waiting[event][one.application or "no name"] += sessions
    for event in sorted(waiting, key=lambda event: -sum(waiting[event].values()))[:_MOST_EVENTS]:
        if (total := sum(waiting[event].values())) >= _FEWEST_WAITING:
            names = some([f'"{name}"' for name, sessions in waiting[event].items() if sessions >= total / 5])
            meaning = f", {_MEANINGS[event]}" if event in _MEANINGS else ""
            yield f"{event}: {total:.1f} sessions on average{meaning}{f' ({names})' if names else ''}."
