"""One session on a live server: meet it, and look at it in the background."""

import contextlib
from collections.abc import Iterator
from datetime import UTC, datetime

import psycopg

from pgdrill import __version__
from pgdrill.errors import PgdrillError, Unavailable
from pgdrill.instruments.host.machine import describe_host
from pgdrill.instruments.sessions.tracker import SessionTracker
from pgdrill.instruments.waits.sampler import SamplerThread
from pgdrill.live.attach.server import CELL, LiveServer
from pgdrill.postgres.servers import describe
from pgdrill.postgres.servers.guarded_sql import TIMEOUT_ERRORS, Session
from pgdrill.postgres.servers.locate import find_postmaster, find_postmaster_again, verify_postmaster
from pgdrill.postgres.servers.login import Login
from pgdrill.postgres.servers.names import NameMasker
from pgdrill.postgres.servers.target import Target
from pgdrill.runs.schema import Manifest, Notice, ScenarioInfo

_SECONDS_PER_SESSION = 0.0005  # between looks


class ServerLost(PgdrillError):
    pass


@contextlib.contextmanager
def visit(
    login: Login, pid: int | None, name: NameMasker, look_interval: float, queue_interval: float, *, again: bool = False
) -> Iterator[LiveServer]:
    """`again` says that the server may have been restarted since `pid` was given."""
    with contextlib.closing(login.connect()) as session, server_errors():
        target, manifest = _meet(login, session, pid, again)
        tracker = SessionTracker(session, target, name)
        with contextlib.suppress(*TIMEOUT_ERRORS):
            tracker.look()
        sampler_thread = SamplerThread(
            tracker, look_interval, queue_interval=queue_interval, per_session=_SECONDS_PER_SESSION
        )
        with sampler_thread.running():
            yield LiveServer(target, manifest, tracker, sampler_thread)


@contextlib.contextmanager
def server_errors() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        said = error.diag.message_primary or str(error).partition("\n")[0]
        lost = error.sqlstate is None or error.sqlstate.startswith(("08", "57P"))
        what = "the server stopped, restarted or ended pgdrill's session" if lost else "the server refused"
        raise ServerLost(f"{what}: {said}") from None


def _meet(login: Login, session: Session, pid: int | None, again: bool) -> tuple[Target, Manifest]:
    build = describe.describe_build(session, CELL.build)
    warnings = describe.sql_limits(session)
    try:
        if pid:
            postmaster = find_postmaster_again(session) if again else verify_postmaster(session, pid)
        else:
            postmaster = find_postmaster(session)
    except Unavailable as error:
        target = Target(login.connect, build.major, None, unreachable=str(error))
        warnings.append(Notice("sql-only", f"Only SQL could be used, because {error}. The host shown is pgdrill's."))
    else:
        target = Target(login.connect, build.major, postmaster)
    return target, Manifest(
        kind="attach",
        pgdrill=__version__,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        command=[],
        host=describe_host(),
        builds=[build],
        scenarios=[ScenarioInfo(name=CELL.scenario, description="A live server, under its own load.")],
        settings=describe.read_settings(session),
        warnings=warnings,
    )
