"""The server's own queries take the CPUs."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.host.totals import HostLoad
from pgdrill.instruments.result import Finding
from pgdrill.live.activity.strain import Strain
from pgdrill.live.activity.workload import Statement
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.host_causes import UNSEEN_CPUS, attribute_cause, harm, host_cause, sessions_of
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import join_names, name_application, session_count
from pgdrill.runs.schema import SessionId

RANK = 7
_MIN_RUNNING_BY_SQL = 8  # long statements that want a CPU, on average
_MIN_NAMED_SHARE = 0.2
_MIN_NAMED_SESSIONS = 0.05  # on average. Fewer would be written as 0.0.
_MAX_STATEMENTS, _MAX_PIDS = 3, 6
_FIX = (
    "Make those statements cheaper, starting from their EXPLAIN (ANALYZE). Or run fewer of them at once through a "
    "small pool, or move them to a standby. pgdrill keeps no text of theirs, but pg_stat_activity shows it."
)
_NO_QUERY_IDS = " To tell statements apart by query id, set compute_query_id = on, which PostgreSQL has from 14 on."


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    strain, cause = live.strain, host_cause(result)
    if (cause and cause.id == "connection-storm") or not (applications := _guilty_applications(strain)):
        return None
    herds = (finding for finding in result.findings if finding.id == "thundering-herd" and finding.severity != "info")
    if {who.as_application() for herd in herds for who in herd.sessions} >= set(applications):
        return None
    names = join_names([name_application(who) or "the server's own workers" for who in applications])
    running = [statement for statement in strain.statements if statement.running >= _MIN_NAMED_SESSIONS]
    statements = [statement for statement in running if statement.who in applications]
    problem = f"The queries of {names} {'take' if strain.host else 'may take'} the server's CPUs"
    cores = sum(load.cores for load in strain.host.applications if load.who in applications) if strain.host else 0
    if strain.host and 2 * cores > strain.host.cpu.server:
        problem += f": {cores / strain.host.cpu.cpus:.0%} of their time"
    problem += "."
    if statements:
        problem += f" Of the sessions that wanted a CPU, on average {_describe(statements)}."
    if not strain.host:
        problem += UNSEEN_CPUS
    has_ids = any(statement.query_id for statement in statements)
    finding = make_finding(
        "heavy-queries", strain.severity, f"{problem} {harm(strain)}", _FIX if has_ids else _FIX + _NO_QUERY_IDS
    )
    sessions = sessions_of(applications, live)
    busy = [session for session in sessions if not (session.lock_waits or session.listening)] or sessions
    pids = ", ".join(str(session.who.pid) for session in busy[:_MAX_PIDS])
    sql = [f"-- This shows those statements.\nSELECT query FROM pg_stat_activity WHERE pid IN ({pids});"]
    return attribute_cause(finding, strain, busy, sql=sql if busy else [])


def _guilty_applications(strain: Strain) -> list[SessionId]:
    """Return those whose long statements fill the CPUs, or else those that starve the lock's holder with short ones."""
    host, long = strain.host, [(statement.who, statement.running_long) for statement in strain.statements]
    running = sum(sessions for _, sessions in long)
    if not host:
        return _main(long) if strain.pileups and running >= _MIN_RUNNING_BY_SQL else []
    if strain.cpu_taker == "server" and running >= host.cpu.cpus:
        return _main(long)
    # Under a quota every statement is long, so only CPU time tells which application is heavy.
    is_short_of_cpu = strain.cpu_taker == "server" or strain.delay == "throttled"
    return _main(_unrelated_cores(host)) if strain.pileups and is_short_of_cpu else []


def _unrelated_cores(host: HostLoad) -> list[tuple[SessionId, float]]:
    """Return the applications that neither notify nor listen, if they take most of the server's CPU time."""
    unrelated = [(load.who, load.cores) for load in host.applications if load.role == "other"]
    return unrelated if 2 * sum(cores for _, cores in unrelated) > host.cpu.server else []


def _main(amounts: list[tuple[SessionId, float]]) -> list[SessionId]:
    totals = {who: sum(amount for other, amount in amounts if other == who) for who, _ in amounts}
    threshold = min(_MIN_NAMED_SHARE * sum(totals.values()), max(totals.values(), default=0))
    return sorted((who for who in totals if totals[who] >= threshold), key=lambda who: -totals[who])


def _describe(statements: list[Statement]) -> str:
    phrases = []
    for statement in statements[:_MAX_STATEMENTS]:
        query_id = f" with query id {statement.query_id}" if statement.query_id else ""
        phrases.append(f"{session_count(statement.running)} ran {statement.command or 'a statement'}{query_id}")
    return join_names(phrases)
