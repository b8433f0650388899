"""What kind of server this is, and what will limit the view of it."""

import contextlib
import re
import shutil
from pathlib import Path

from pgdrill.errors import PgdrillError
from pgdrill.postgres.servers.guarded_sql import Session
from pgdrill.postgres.versions import OLDEST_MAJOR
from pgdrill.profiles.symbols.binaries import open_binary
from pgdrill.runs.schema import BuildInfo, Notice
from pgdrill.system.paths import root_of
from pgdrill.system.process import run

# A fixed list, because other settings, such as primary_conninfo, can hold a password.
_SETTINGS = [
    "checkpoint_timeout", "commit_delay", "fsync", "idle_session_timeout", "max_connections", "max_notify_queue_pages",
    "max_wal_size", "notify_buffers", "shared_buffers", "synchronous_commit", "wal_sync_method", "work_mem",
]  # fmt: skip


def describe_build(session: Session, name: str) -> BuildInfo:
    query = "SELECT version(), current_setting('server_version_num')::int, current_setting('debug_assertions')::bool"
    [(banner, number, assertions)] = session.execute(query).fetchall()
    source, _, rest = banner.partition(" on ")
    if number < OLDEST_MAJOR * 10_000:
        raise PgdrillError(f"attach needs PostgreSQL {OLDEST_MAJOR} or newer, and this is {source}")
    compiler = re.search(r"compiled by (.*), \d+-bit", rest)
    unreleased = re.search(r"\d+(devel|beta\d+|rc\d+)", source)
    return BuildInfo(
        name=name,
        version=unreleased[0] if unreleased else f"{number // 10_000}.{number % 10_000}",
        major=number // 10_000,
        source=f"a running {source}",
        arch=re.split("[-,]", rest)[0] or None,
        compiler=compiler[1] if compiler else None,
        assertions=assertions,
    )


def read_settings(session: Session) -> dict[str, str]:
    query = "SELECT name, current_setting(name) FROM pg_settings WHERE name = ANY (%s) ORDER BY name"
    return dict(session.execute(query, [_SETTINGS]).fetchall())


def sql_limits(session: Session) -> list[Notice]:
    query = "SELECT pg_has_role('pg_read_all_stats', 'USAGE'), pg_is_in_recovery()"
    [(sees_all, standby)] = session.execute(query).fetchall()
    notices = []
    if not sees_all:
        text = (
            "This role may not see what other roles' sessions are doing, so wait events and stuck sessions cover only "
            "its own. Connect as a superuser, or GRANT pg_monitor to it."
        )
        notices.append(Notice("hidden-sessions", text))
    if standby:
        notices.append(Notice("standby", "This is a standby, which runs no LISTEN or NOTIFY. Attach to the primary."))
    return notices


def build_id(postmaster: int) -> str | None:
    program = _program(postmaster)
    return open_binary(program, root_of(postmaster)).build_id if program else None


def binary_limits(postmaster: int) -> list[Notice]:
    """Return notices of whatever will leave stack frames without names."""
    if not (program := _program(postmaster)):
        return []  # Nothing can be traced either, and the recorders report that.
    if program.endswith(" (deleted)"):
        text = "The server's program was replaced after it started, so frames may lack names until it is restarted."
        return [Notice("replaced-binary", text)]
    if open_binary(program, root_of(postmaster)).dwarf:
        return []
    text = (
        "This server has no debug information, so inlined functions such as SignalBackends do not show, and if it is "
        f"stripped its static functions have no names. {_debug_package(program)}"
    )
    return [Notice("no-debug-symbols", text)]


def _program(pid: int) -> str | None:
    try:
        return str(Path(f"/proc/{pid}/exe").readlink())
    except OSError:
        return None


def _debug_package(program: str) -> str:
    with contextlib.suppress(PgdrillError):
        if shutil.which("dpkg-query"):
            package = run(["dpkg-query", "--search", program]).stdout.partition(":")[0]
            version = run(["dpkg-query", "--show", "--showformat=${Version}", package]).stdout
            return (
                f"Install {package}-dbgsym={version}, which needs no restart. It is in Debian's debian-debug and "
                "Ubuntu's ddebs archives, and beside the server in PostgreSQL's own."
            )
        if shutil.which("rpm"):
            package = run(["rpm", "--query", "--file", program]).stdout.strip()
            return f"Run `dnf debuginfo-install {package}`, which needs no restart."
    return "No system package owns it, so there is no debug package: configure such a build with --enable-debug."
