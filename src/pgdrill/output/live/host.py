"""The tables of a live server's host, and of what its time goes to."""

from collections.abc import Iterator

from pgdrill.instruments.host.totals import HostLoad
from pgdrill.instruments.tables import shown_sessions
from pgdrill.live.activity.holder import HOLDER_PARTS, HolderTime
from pgdrill.live.activity.workload import Statement, Workload
from pgdrill.live.summary import LiveSummary
from pgdrill.live.wording import milliseconds
from pgdrill.runs.schema import SessionId
from pgdrill.tables import Column, Table, Value, number, table_of

_MEGABYTE = 1 << 20
_MAX_ROWS = 5
_ROLES = {"notifier": ", notifying", "listener": ", listening", "other": ""}
_MIN_CPU_SHARE = 0.01
_MIN_ACTIVE = 0.05  # sessions

Figures = Iterator[tuple[str, Value]]


def host_tables(summary: LiveSummary) -> list[Table]:
    """If sessions queued for the commit lock, the figures are those of that time, which the findings quote."""
    strain, work = summary.evidence.strain, summary.view.workload
    host, during = strain.host or summary.view.host, ", during pile-ups" if strain.is_partial else ""
    figures = [*(_host_figures(host) if host else ()), *(_work_figures(work) if work else ())]
    figures.append(("new connections a second", strain.workload.connections_per_second if strain.workload else None))
    rows: list[list[Value]] = [[name, value] for name, value in figures if value is not None]
    title = "The host, and the server's other work" if host else "The server's other work"
    notes = ["WAL and checkpoints cover the whole time, and the other figures only the pile-ups."] if during else []
    tables = [Table(title, [Column("quantity", ""), Column("value", "")], rows, notes)]
    if host:
        tables.append(_cpu_use(host, during if strain.host else ""))
    if summary.holder:
        tables.append(_holder(summary.holder))
    return [*tables, _statements(strain.statements, during)]


def _host_figures(host: HostLoad) -> Figures:
    cpu, memory, disk = host.cpu, host.memory, host.disk
    yield "CPUs", round(cpu.cpus)
    if cpu.quota:
        yield "CPU quota of the server", cpu.quota
        yield "throttled, % of the time", round(100 * cpu.throttled)
    yield "server processes waiting for a CPU", shown_sessions(cpu.queued)
    whose = "server" if host.has_own_pressure else "host"
    for name, share in {"CPU": host.pressure.cpu, "I/O": host.pressure.io, "memory": host.pressure.memory}.items():
        yield f"{name} pressure of the {whose}, % of the time", None if share is None else round(100 * share)
    yield "memory available, MB", memory.available_bytes // _MEGABYTE
    yield "memory limit of the server, MB", memory.limit_bytes and memory.limit_bytes // _MEGABYTE
    yield "swapped, MB a second", memory.swapped_bytes_per_second / _MEGABYTE
    yield "major faults of the server a second", round(memory.major_faults_per_second)
    if disk:
        yield f"writes a second to {disk.name}, the WAL's disk", round(disk.writes_per_second)
        yield "ms for a write", disk.write_ms and milliseconds(disk.write_ms)
        yield "requests in its queue", disk.queue
    if disk and disk.limit:
        yield f"limit of {disk.limit.per_second:,} {disk.limit.unit} a second, % used", round(100 * disk.limit.used)


def _work_figures(work: Workload) -> Figures:
    yield "WAL, MB a second", work.wal_bytes_per_second and work.wal_bytes_per_second / _MEGABYTE
    yield "checkpoints, timed", work.timed_checkpoints
    yield "checkpoints, forced", work.requested_checkpoints


def _cpu_use(host: HostLoad, during: str) -> Table:
    cpu = host.cpu
    applications = [(f"  {_name(load.who)}{_ROLES[load.role]}", load.cores) for load in host.applications[:_MAX_ROWS]]
    programs = [(f"  {program.name}", program.cores) for program in host.programs if not program.is_client]
    clients = [(f"  {program.name}", program.cores) for program in host.programs if program.is_client]
    others = [("  backends that came and went", cpu.passing), ("  background processes", cpu.background)]
    uses = {
        ("the server", cpu.server): [*applications, *others],
        ("its clients on this host", cpu.clients): clients[:_MAX_ROWS],
        ("other programs, and the kernel", cpu.other_programs): programs[:_MAX_ROWS],
        ("pgdrill", cpu.pgdrill): [],
        ("other machines (steal)", cpu.steal): [],
        ("idle", max(0, cpu.cpus - cpu.busy - cpu.steal)): [],
    }
    rows: list[list[Value]] = []
    for (name, cores), parts in uses.items():
        rows.append([name, cores / cpu.cpus])
        rows += [[part, used / cpu.cpus] for part, used in parts if used >= _MIN_CPU_SHARE * cpu.cpus]
    note = "The kernel counts idle time apart from the time of processes, so the sum can be a few points off 100%."
    return Table(f"Who used the CPUs{during}", [Column("user", ""), Column("share", "share", ".0%")], rows, [note])


def _holder(holder: HolderTime) -> Table:
    rows: list[list[Value]] = [[HOLDER_PARTS[part], share] for part, share in holder.shares.items()]
    note = "Handing the lock on counts too, and a CPU that is idle takes some time to wake."
    note += f" A flush of WAL took {number(milliseconds(holder.flush_ms))} ms." if holder.flush_ms else ""
    return Table(
        "The time of the commit lock's holder", [Column("state", ""), Column("share", "share", ".0%")], rows, [note]
    )


def _statements(statements: list[Statement], during: str) -> Table:
    columns = [
        Column("application", "application", read=lambda statement: _name(statement.who)),
        Column("command", "command"),
        Column("query_id", "query id", read=lambda statement: statement.query_id or ""),
        Column("running", "wanting\na CPU", read=lambda statement: shown_sessions(statement.running)),
        Column("active", "active", read=lambda statement: shown_sessions(statement.active)),
    ]
    shown = [statement for statement in statements if statement.active >= _MIN_ACTIVE][:_MAX_ROWS]
    note = "The figures are mean numbers of sessions. A statement has an id only with compute_query_id = on."
    return table_of(f"Top statements, by sampled time{during}", shown, columns, note)


def _name(who: SessionId) -> str:
    return who.label or "the server"
