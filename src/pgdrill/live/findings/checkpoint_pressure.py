"""Checkpoints come so often, or sync so much at once, that they hold up the flushes of WAL."""

import re

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.live.activity.strain import Strain
from pgdrill.live.activity.workload import Workload
from pgdrill.live.causes import has_slow_holder
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.host_causes import attribute_cause, harm, megabytes, sessions_of
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import name_sessions
from pgdrill.runs.schema import SessionId
from pgdrill.system.durations import duration

RANK = 5
_MIN_CHECKPOINTS, _MAX_INTERVAL_SECONDS = 2, 30  # PostgreSQL's own checkpoint_warning is 30 s.
_SYNC_EVENTS = ("IO/DataFileSync", "IO/DataFileFlush")
_MIN_SYNCING_SHARE = 0.5  # of the samples of a queue
_MIN_WAL_SHARE = 0.2  # of max_wal_size between two checkpoints. WAL asks for one at a third to a half of it.
_WRITING_COMMANDS = ("INSERT", "UPDATE", "DELETE", "MERGE", "COPY", "CREATE", "ALTER", "REFRESH", "REINDEX", "VACUUM")
_MIN_WRITING_SESSIONS = 0.2  # on average
_UNITS = {"MB": 1 << 20, "GB": 1 << 30, "TB": 1 << 40}
_SYNC_FIX = (
    "Spread a checkpoint's writes out: checkpoint_completion_target = 0.9 and checkpoint_flush_after = 256kB, which "
    "are the defaults from PostgreSQL 14 on. Or put pg_wal on a disk of its own."
)


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    strain, work = live.strain, live.view.workload
    count = work.requested_checkpoints if work else 0
    if work and count >= _MIN_CHECKPOINTS and work.seconds / count <= _MAX_INTERVAL_SECONDS:
        return _too_frequent(work, live)
    syncing = sum(any(count.event in _SYNC_EVENTS for count in sample.events) for sample in strain.samples)
    if strain.delay != "flushing" or syncing < _MIN_SYNCING_SHARE * len(strain.samples):
        return None
    problem = (
        f"In {syncing} of {len(strain.samples)} samples a checkpoint was forcing data files to disk, and flushes of "
        f"WAL had to compete with it. {harm(strain)}"
    )
    return attribute_cause(make_finding("checkpoint-pressure", strain.severity, problem, _SYNC_FIX), strain)


def _too_frequent(work: Workload, live: LiveEvidence) -> Finding:
    strain, setting = live.strain, live.run.manifest.settings.get("max_wal_size", "")
    interval, max_bytes = work.seconds / work.requested_checkpoints, _size(setting)
    problem = f"{work.requested_checkpoints} checkpoints were forced in {duration(work.seconds)}"
    sql = []
    if (work.wal_bytes_per_second or 0) * interval >= _MIN_WAL_SHARE * max_bytes > 0:
        problem += f", because the server writes {megabytes(work.wal_bytes_per_second or 0)} of WAL a second and "
        problem += f"max_wal_size is {setting}."
        sessions = sessions_of(_bulk_writers(strain), live)
        problem += f" Long statements that write come from {name_sessions(sessions)}." if sessions else ""
        gigabytes = max(1, 4 * max_bytes >> 30)
        fix = (
            f"Raise max_wal_size as far as the WAL's disk has room: to {gigabytes}GB at first, and further while "
            "checkpoints stay frequent. Recovery from a crash then takes longer."
        )
        sql = [f"ALTER SYSTEM SET max_wal_size = '{gigabytes}GB';", "SELECT pg_reload_conf();"]
    else:
        askers = (statement.who for statement in live.view.statements if statement.command == "CHECKPOINT")
        sessions = sessions_of(askers, live)
        problem += f" by {name_sessions(sessions)}." if sessions else ", though not by the amount of WAL."
        fix = "Stop whatever asks for them: CHECKPOINT, the start of a backup, or CREATE and DROP DATABASE."
    problem += " Each writes out all changed pages"
    if work.full_pages_per_second:
        problem += f", and after it whole pages go into WAL again: {work.full_pages_per_second:,.0f} a second"
    problem += "."
    if not strain.pileups or has_slow_holder(live):
        finding = make_finding("checkpoint-pressure", "info", problem, f"No notifying commit queues for that. {fix}")
    else:
        finding = make_finding("checkpoint-pressure", strain.severity, f"{problem} {harm(strain)}", fix)
    return attribute_cause(finding, strain, sessions, sql=sql)


def _bulk_writers(strain: Strain) -> list[SessionId]:
    """No view shows who writes WAL, so return the applications that often ran long statements that write."""
    writes = (statement for statement in strain.statements if statement.command in _WRITING_COMMANDS)
    return [statement.who for statement in writes if statement.running_long >= _MIN_WRITING_SESSIONS]


def _size(setting: str) -> int:
    """Return the bytes of a setting such as 1GB, or 0 if it was not recorded."""
    match = re.fullmatch(r"(\d+)([MGT]B)", setting)
    return int(match[1]) * _UNITS[match[2]] if match else 0
