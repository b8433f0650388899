"""What the findings about the host share, and how headroom is put into words."""

import math
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from pgdrill.instruments.result import Finding
from pgdrill.live.activity.sessions import SessionHistory
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.limits.strain import Strain
from pgdrill.live.results import Headroom, LimitName, LiveResult
from pgdrill.live.wording import attribute
from pgdrill.runs.schema import SessionId

# The findings whose cause lies outside NOTIFY.
HOST_CAUSES = (
    "cpu-throttled",
    "cpu-contention",
    "memory-pressure",
    "checkpoint-pressure",
    "connection-storm",
    "heavy-queries",
    "slow-disk",
)
HOLDER_PARTS = {
    "running": "running",
    "waiting_for_cpu": "waiting for a CPU",
    "throttled": "throttled",
    "flushing": "flushing WAL",
    "waiting_for_standby": "waiting for a standby",
    "other_waits": "in other waits",
}
LIMIT_NAMES: dict[LimitName, str] = {
    "commit-lock": "the commit lock",
    "cpu": "the CPUs",
    "disk": "the disk",
    "listeners": "a listener",
}


def host_cause(result: LiveResult) -> Finding | None:
    """Return the first harmful finding so far whose cause lies outside NOTIFY."""
    return next((found for found in result.findings if found.id in HOST_CAUSES and found.severity != "info"), None)


def attribute_cause(
    finding: Finding,
    strain: Strain,
    sessions: Sequence[SessionHistory] = (),
    programs: Sequence[str] = (),
    sql: Sequence[str] = (),
) -> Finding:
    return replace(attribute(finding, strain.span, list(sessions), []), programs=list(programs), sql=list(sql))


def harm(strain: Strain) -> str:
    """Return a sentence on what the server suffers."""
    if strain.pileups:
        queue = f"{strain.waiters:.0f} sessions queued for NOTIFY's commit lock"
        if not (strain.holder and strain.holder.is_timed):
            return f"Meanwhile {queue}."
        part, share = HOLDER_PARTS[strain.holder.largest], max(strain.holder.shares.values())
        return f"Meanwhile {queue}, whose holder was {part} for {share:.0%} of its time."
    queued = strain.host.cpu.queued if strain.host else 0
    return f"On average {queued:.0f} of the server's processes were waiting for a CPU." if queued >= 1 else ""


def sessions_of(applications: Iterable[SessionId], live: LiveEvidence) -> list[SessionHistory]:
    """Return the sessions of these applications, in their order. An application is a SessionId with pid 0."""
    sessions = [(replace(session.who, pid=0), session) for session in live.sessions.values()]
    return [session for application in dict.fromkeys(applications) for who, session in sessions if who == application]


def megabytes(count: float) -> str:
    """Return a size in PostgreSQL's units, in which a megabyte is 1,024 kB."""
    size = count / (1 << 20)
    return f"{size:,.0f} MB" if size >= 10 else f"{size:.1f} MB"


def describe_headroom(headroom: Headroom) -> str:
    """Return sentences such as: The nearest limit is the disk, which is 60% used. The ceiling is 140 to 170 ..."""
    assert headroom.limit and headroom.used
    used = f"{headroom.used:.0%}" if headroom.used >= 0.01 else "under 1%"
    text = f"The nearest limit is {LIMIT_NAMES[headroom.limit]}, at {used} of its capacity."
    low, high = headroom.ceiling.low, headroom.ceiling.high
    if low and high:
        return f"{text} The ceiling is {_rounded(low)} to {_rounded(high)} notifying commits a second."
    if headroom.used_low == headroom.used_high:
        return text
    return f"{text} That comes from samples alone, and may be {headroom.used_low:.0%} to {headroom.used_high:.0%}."


def _rounded(value: float) -> str:
    """Return two significant digits."""
    decimals = 1 - math.floor(math.log10(value))
    return f"{round(value, decimals):,.{max(0, decimals)}f}"
