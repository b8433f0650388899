"""What the findings about the host share."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from pgdrill.instruments.result import Finding
from pgdrill.live.activity.holder import HOLDER_PARTS
from pgdrill.live.activity.sessions import SessionHistory
from pgdrill.live.activity.strain import Strain
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute, session_count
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
UNSEEN_CPUS = " SQL cannot show whether that fills the CPUs, so check their use before you act."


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
    finding = attribute(finding, strain.span, list(sessions), [], sql=sql)
    return replace(finding, programs=[*programs, *finding.programs])


def harm(strain: Strain) -> str:
    """Return a sentence on what the server suffers."""
    if strain.pileups:
        queue = f"{session_count(strain.waiters)} sessions queued for the commit lock"
        if not (strain.holder and strain.holder.is_timed):
            return f"Meanwhile {queue}."
        part, share = HOLDER_PARTS[strain.holder.largest], max(strain.holder.shares.values())
        return f"Meanwhile {queue}, whose holder was {part} for {share:.0%} of its time."
    queued = strain.host.cpu.queued if strain.host else 0
    if queued < 1:
        return ""
    return f"On average {session_count(queued)} of the server's processes were waiting for a CPU."


def sessions_of(applications: Iterable[SessionId], live: LiveEvidence) -> list[SessionHistory]:
    """Return the sessions of these applications, in their order. An application is a SessionId with pid 0."""
    sessions = [(session.who.as_application(), session) for session in live.sessions.values()]
    return [session for application in dict.fromkeys(applications) for who, session in sessions if who == application]


def listener_cores(sessions: Iterable[SessionHistory], live: LiveEvidence) -> float:
    """Return the cores that the listeners of these sessions' applications use, or 0 if the host was not sampled."""
    applications = {session.who.as_application() for session in sessions}
    loads = live.view.host.applications if live.view.host else []
    return sum(load.cores for load in loads if load.who in applications and load.role == "listener")


def megabytes(count: float) -> str:
    """Return a size in PostgreSQL's units, in which a megabyte is 1,024 kB."""
    size = count / (1 << 20)
    return f"{size:,.0f} MB" if size >= 10 else f"{size:.1f} MB"
