"""Clients connect so often that starting and ending backends takes the CPUs."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.live.activity.sessions import SessionHistory, by_application
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.host_causes import UNSEEN_CPUS, attribute_cause, harm
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import join_names, name_application
from pgdrill.tables import number

RANK = 6
_MIN_RATE, _MIN_RATE_BY_SQL = 20, 100  # connections a second
_MIN_CPU_SHARE = 0.4  # of the server's
_MIN_SEEN = 5  # sessions that came and went, where the server does not count them
_MIN_NAMED_SHARE = 0.2
_FIX = (
    "Keep connections open: use the driver's pool, or put PgBouncer in front of the server. "
    "Sessions that LISTEN must go past a pooler in transaction mode."
)


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    strain = live.strain
    rate = strain.workload.connections_per_second if strain.workload else None
    passing = [session for session in live.sessions.values() if session.started > (live.view.start or 0)]
    is_frequent = len(passing) >= _MIN_SEEN if rate is None else rate >= _MIN_RATE
    problem = "Clients keep opening connections"
    if rate is not None:
        problem = f"Clients opened {number(rate)} connections a second"
    if host := strain.host:
        wants_cpu = strain.cpu_taker == "server" or strain.delay == "throttled"
        if not (is_frequent and wants_cpu and host.cpu.server and host.cpu.passing > _MIN_CPU_SHARE * host.cpu.server):
            return None
        problem += (
            f", and their short-lived backends took {host.cpu.passing / host.cpu.server:.0%} of the server's CPU time."
        )
    elif strain.pileups and (rate or 0) >= _MIN_RATE_BY_SQL:
        problem += ". Each starts a process, which takes milliseconds of CPU time." + UNSEEN_CPUS
    else:
        return None
    groups = _main_applications(passing)
    if groups:
        problem += f" They come from {join_names([name_application(group[0].who) for group in groups])}."
    finding = make_finding("connection-storm", strain.severity, f"{problem} {harm(strain)}", _FIX)
    return attribute_cause(finding, strain, [session for group in groups for session in group])


def _main_applications(sessions: list[SessionHistory]) -> list[list[SessionHistory]]:
    """A session that was sampled as it started has no user yet, and is left out."""
    groups = sorted(by_application(session for session in sessions if session.who.user), key=len, reverse=True)
    return [group for group in groups if len(group) >= _MIN_NAMED_SHARE * sum(map(len, groups))]
