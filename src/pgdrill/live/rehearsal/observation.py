"""Read from an attach or an incident what a twin must imitate, and the figures that it must match."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pgdrill.errors import PgdrillError, UsageError
from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.host.totals import HostLoad
from pgdrill.instruments.syscalls.readings import Wakeups
from pgdrill.instruments.waits.summary import LockFigures, busy_notifiers, lock_figures, queue_share
from pgdrill.live.activity import traffic
from pgdrill.live.activity.sessions import SessionHistory, by_application
from pgdrill.live.activity.strain import WRITES_PER_FLUSH
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.headroom import is_lock_saturated, unrelated_cores, were_pileups_over
from pgdrill.live.notify_cpu import least_work_share
from pgdrill.live.rehearsal.twin import LOOKUP_US, MAX_STATEMENTS, Audience, Twin, spare_round_trips
from pgdrill.live.summary import summarize_live
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import LoadFigures
from pgdrill.system.durations import duration

# A twin has these troubles too, if its server does. Any other harmful finding is beyond it.
_IMITATED_FINDINGS = {
    "commit-lock", "fsync-under-lock", "near-ceiling", "slow-disk", "notify-storm", "nobody-listens", "fan-out",
    "wasted-wakeups", "listener-leak", "channel-hoard",
}  # fmt: skip
_COPIED_SETTINGS = {"commit_delay": "0", "fsync": "on", "max_wal_size": "1GB", "notify_buffers": "128kB"}  # defaults
_SETTING_VALUE = re.compile(r"on|off|[0-9]{1,9}(?:[kMGT]B)?")  # Nothing else from a run folder goes into the script.
_MIN_COMMITS = 20
_EMPTY_COMMIT_WAL_BYTES = 80  # A commit that only notifies writes about half of this.
_ROW_WAL_BYTES = 200  # for the twin's smallest row, with its index entry and its commit
_COLD_WORK_US = 400  # With cold caches, even the twin's plainest transaction may take this long outside its commit.
_MAX_ROW_BYTES = 100_000
_NEAR_BYTES_LIMIT = 0.25
_MIN_STANDBY_SHARE = 0.1  # of the commit lock's busy time
_BUSY_SHARE = 0.85  # of the notifiers, from which all of them count as busy
_WHOLE_SHARE = 0.9  # of the notifications, from which all of them count as heard


@dataclass(frozen=True)
class Observation:
    twin: Twin  # a first guess, which trials adjust
    figures: LoadFigures
    writers_share: float  # of `figures.cpu_us`
    had_pileups: bool
    not_imitated: list[str]  # sentences on what the server had, and no twin can have


def observe(run: Run) -> Observation:
    if run.manifest.kind != "attach":
        raise UsageError(f"{run.path} is a benchmark. A rehearsal needs an attach, or an incident of a watch")
    summary = summarize_live(run)
    live = summary.evidence
    rate, host = _commit_rate(live), live.view.host
    notifiers = [session for session in live.sessions.values() if session.notifies.total()]
    if not host:
        raise PgdrillError(f"{run.path} has no samples of the server's host, which a twin needs. Attach again, as root")
    if not notifiers:
        raise PgdrillError(f"{run.path} does not show the sessions that notify, so it cannot be rehearsed")

    lock, saturated = lock_figures(live), is_lock_saturated(live)
    per_commit = live.view.rates.notifies_per_commit or 1
    notifications, payload_bytes = max(1, round(per_commit)), _payload_bytes(live)
    deliveries = _deliveries_per_commit(live)
    if deliveries is None and live.listeners:
        raise PgdrillError(f"no probe counted the deliveries in {run.path}, so it does not show who gets what")
    # The server folds the equal notifications of a transaction, and the shortest payloads cannot all differ.
    distinct = min(notifications, 10 ** min(payload_bytes, 9))
    row_bytes = _row_bytes(live, lock, notifications)
    if row_bytes is not None and lock.hold_us is None and not saturated:
        raise PgdrillError(
            f"the commit lock was not timed in {run.path}, so the time of a flush is not known. "
            "Attach with the default --passes, and rehearse that run"
        )
    round_trips = _round_trips(live, per_commit)
    notifier_cores = sum(load.cores for load in host.applications if load.role == "notifier") + host.cpu.passing
    work_us = 1e6 * notifier_cores / rate * least_work_share(live)
    twin = Twin(
        major=live.build.major,
        writers=_writers(live, notifiers, saturated),
        rate=float(f"{rate:.3g}"),
        is_saturated=saturated,
        notifications=notifications,
        payload_bytes=payload_bytes,
        row_bytes=row_bytes,
        audience=_audience(live, notifiers, (deliveries or 0) * notifications / per_commit / distinct),
        settings=_settings(run.manifest.settings, commits_async=row_bytes is not None and lock.flushes_each == 0),
        flush_ms=_flush_ms(live, lock),
        flushes_per_second=_flush_limit(host, rate * (1 if lock.flushes_each is None else lock.flushes_each)),
        round_trips=round_trips,
        lookups=min(max(spare_round_trips(round_trips), round((work_us - _COLD_WORK_US) / LOOKUP_US)), MAX_STATEMENTS),
    )
    unrelated = unrelated_cores(host, live)
    cpus = min(host.cpu.cpus - host.cpu.steal - host.cpu.other_programs, host.cpu.quota or math.inf) - unrelated
    cores = max(notifier_cores, sum(load.cores for load in host.applications) + host.cpu.passing - unrelated)
    figures = LoadFigures(
        commits_per_second=rate,
        cpu_us=1e6 * cores / rate,
        deliveries=deliveries,
        hold_us=lock.hold_us,
        flush_us=lock.flush_us,
        queue_share=queue_share(live),
        busy_writers=busy_notifiers(live),
        cpus=max(0, cpus),
    )
    not_imitated = list(_not_imitated(summary.result.harmful_findings, live, host))
    return Observation(twin, figures, notifier_cores / cores if cores else 0, bool(live.view.pileups), not_imitated)


def _commit_rate(live: LiveEvidence) -> float:
    """Probes count for a part of the time. The count of all commits covers the whole, and so limits their figure."""
    rates = live.view.rates
    if rates.notifying_commits_per_second is None:
        raise PgdrillError(
            f"no probe counted the notifications in {live.run.path}, so the shape of its load is not known. "
            "Attach as root on the server's own host, and rehearse that run"
        )
    if were_pileups_over(live):
        raise PgdrillError(
            f"the pile-up in {live.run.path} was over before probes counted the notifications, so the shape of its "
            "load is not known. Attach while sessions queue, and rehearse that run"
        )
    rate = min(rates.notifying_commits_per_second, rates.most_notifying_commits_per_second or math.inf)
    if rate < 1 or rate * live.seconds < _MIN_COMMITS:
        raise PgdrillError(
            f"{live.run.path} has too few commits that notify to rehearse: {rate * live.seconds:.0f} in "
            f"{duration(live.seconds)}. It takes {_MIN_COMMITS}, and one a second. Attach while the server is busy"
        )
    return rate


def _writers(live: LiveEvidence, notifiers: list[SessionHistory], is_saturated: bool) -> int:
    """A twin's writers never pause at its ceiling. So where the server was at its own, only busy sessions count."""
    end = max(session.last_seen for session in live.sessions.values())
    connected = max(1, sum(session.last_seen == end for session in notifiers))
    if not is_saturated:
        return connected
    busy = max(busy_notifiers(live) or 0, 1 + statistics.fmean(sample.lock_waiters for sample in live.samples))
    return connected if _BUSY_SHARE * connected <= busy <= connected + 1 else round(busy)


def _round_trips(live: LiveEvidence, notifies_per_commit: float) -> int:
    """Where they were not counted, the twin starts with one."""
    per_notify = quotient((reading.notifier_sends, load.notifications) for reading, load in live.readings(Wakeups))
    return min(max(1, round((per_notify or 0) * notifies_per_commit)), MAX_STATEMENTS)


def _payload_bytes(live: LiveEvidence) -> int:
    channels = traffic.channels(live.captures, live.sessions)
    pairs = [(channel.payload_bytes, channel.notifies_per_second or 0) for channel in channels]
    return round(quotient((size * rate, rate) for size, rate in pairs if size is not None) or 0)


def _deliveries_per_commit(live: LiveEvidence) -> float | None:
    return quotient([(live.view.rates.deliveries_per_second, live.view.rates.notifying_commits_per_second)])


def _row_bytes(live: LiveEvidence, lock: LockFigures, rows: int) -> int | None:
    """Return the size of row with which the twin writes as much WAL as the server's mean transaction."""
    wal_rate = live.view.workload.wal_bytes_per_second if live.view.workload else None
    wal_bytes = quotient([(wal_rate, live.view.rates.commits_per_second)]) or 0
    if not lock.flushes_each and wal_bytes < _EMPTY_COMMIT_WAL_BYTES:
        return None
    return min(max(0, round(wal_bytes / rows - _ROW_WAL_BYTES)), _MAX_ROW_BYTES)


def _audience(live: LiveEvidence, notifiers: list[SessionHistory], fan_out: float) -> Audience:
    """`fan_out` is the mean number of listeners that get one notification."""
    by_database = Counter[str]()
    for session in notifiers:
        by_database[session.who.database] += session.notifies.total()
    [(database, _)] = by_database.most_common(1)
    everywhere = [session for session in live.sessions.values() if session.listening_at_peak]
    listeners = [session for session in everywhere if session.who.database == database]
    applications = by_application(listeners)
    channel_counts = [max([len(session.listens_to), *session.channel_counts, 1]) for session in listeners]
    audience = Audience(
        idle=len(listeners),
        elsewhere=len(everywhere) - len(listeners),
        own_channels=round(statistics.fmean(channel_counts or [1])) - 1,
        applications=len(applications),
    )
    receiving = [session for session in listeners if session.deliveries]
    if not (receiving and fan_out):
        return audience
    per_channel = min(len(receiving), max(round(fan_out), math.ceil(_WHOLE_SHARE * fan_out)))
    channels, heard = len(receiving) // per_channel, fan_out / per_channel
    # An application's one listener gets a notification once, however many of its sessions do now.
    heard_count = sum(session.deliveries or 0 for session in receiving) / per_channel
    shares = (min(1, sum(session.deliveries or 0 for session in group) / heard_count) for group in applications)
    return replace(
        audience,
        channels=channels,
        per_channel=per_channel,
        heard_percent=100 if heard >= _WHOLE_SHARE else max(1, round(100 * heard)),
        idle=len(listeners) - channels * per_channel,
        receiving_applications=max(1, round(sum(shares))),
    )


def _settings(settings: dict[str, str], *, commits_async: bool) -> dict[str, str]:
    """A session may have its own synchronous_commit, so that comes from whether commits were seen to flush."""
    values = {name: settings.get(name, default) for name, default in _COPIED_SETTINGS.items()}
    changed = {name: value for name, value in values.items() if value != _COPIED_SETTINGS[name]}
    if odd := [name for name, value in changed.items() if not _SETTING_VALUE.fullmatch(value)]:
        raise PgdrillError(f"the run's manifest is damaged: its value of {odd[0]} is none that a server reports")
    return changed | ({"synchronous_commit": "off"} if commits_async else {})


def _flush_ms(live: LiveEvidence, lock: LockFigures) -> float | None:
    """Return the disk's part of a flush. The twin's own commit_delay adds the rest."""
    if not lock.flush_us or live.strain.is_at_disk_limit or live.run.manifest.settings.get("fsync") == "off":
        return None
    flush_ms, delay_ms = lock.flush_us / 1000, live.strain.commit_delay_ms
    return max(0.01, round(flush_ms - delay_ms if flush_ms > delay_ms else flush_ms, 2))


def _flush_limit(host: HostLoad, flushes_per_second: float) -> int | None:
    """Return how many flushes a second fit within a cgroup's limit on the number of writes."""
    limit = host.disk.limit if host.disk else None
    if not (limit and limit.unit == "writes" and flushes_per_second):
        return None
    writes_each = limit.used * limit.per_second / flushes_per_second
    return max(1, round(limit.per_second / min(max(1, writes_each), WRITES_PER_FLUSH)))


def _not_imitated(findings: list[str], live: LiveEvidence, host: HostLoad) -> Iterator[str]:
    if others := [name for name in findings if name not in _IMITATED_FINDINGS]:
        yield f"The server had {', '.join(others)}, which a twin does not imitate. Deal with that, and attach again."
    if live.holder and live.holder.waiting_for_standby >= _MIN_STANDBY_SHARE:
        yield "The server's commits wait for a synchronous standby, which a twin does not imitate."
    limit = host.disk.limit if host.disk else None
    if limit and limit.unit != "writes" and limit.used >= _NEAR_BYTES_LIMIT:
        yield f"The server used {limit.used:.0%} of a limit on the bytes that it writes, which a twin does not imitate."
