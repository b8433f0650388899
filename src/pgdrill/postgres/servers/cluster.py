"""A throwaway cluster: unprivileged, in its own cgroup, on a private Unix socket, and gone afterwards."""

import contextlib
import functools
import os
import re
import resource
import signal
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo

from pgdrill.errors import BuildMisbehaved, PgdrillError
from pgdrill.postgres.builds.build import Build
from pgdrill.postgres.builds.sandbox import run_confined
from pgdrill.postgres.servers.slow_disk import SlowDisk, require_loaded
from pgdrill.postgres.servers.target import MONITOR_NAME, Target
from pgdrill.postgres.servers.tcp import TcpAccess, tcp_access
from pgdrill.runs.schema import Transport
from pgdrill.system.confinement import Confinement
from pgdrill.system.process import describe_exit, run, spawn, tail, wait_until
from pgdrill.system.scratch import cgroup_if_allowed, scratch_folder
from pgdrill.system.users import server_user

FIXED_SETTINGS = {
    "restart_after_crash": "off",
    # Roles and the census are read from the log, which never reaches the run folder.
    "logging_collector": "off",
    "log_destination": "stderr",
    "log_line_prefix": "%p %v ",
    "log_connections": "on",
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "lc_messages": "C",
}
RESERVED_SETTINGS = {*FIXED_SETTINGS, "port", "unix_socket_directories", "data_directory", "config_file"}

_SUPERUSER = "pgdrill"
_SOCKET_PORT = 5432  # without TCP, only a part of the socket's name
_MAX_SOCKET_PATH = 107
_SPARE_DESCRIPTORS = 128
_FATAL_LOG_LINE = re.compile(r"\b(FATAL|PANIC|TRAP):|was terminated by|exited with exit code|shutdown request|invalid")


@dataclass
class Cluster:
    name: str
    process: subprocess.Popen[bytes]
    data: Path
    log: Path
    target: Target
    settings: dict[str, str]
    tcp: TcpAccess | None = None
    is_standby: bool = False
    disk: SlowDisk | None = None

    @property
    def port(self) -> int:
        return self.tcp.port if self.tcp else _SOCKET_PORT

    @property
    def transport(self) -> Transport:
        """How the clients of a scenario connect. pgdrill's own sessions always use the socket."""
        if self.tcp and self.tcp.host:
            return "tls" if self.tcp.tls else "tcp"
        return "socket"

    @property
    def env(self) -> dict[str, str]:
        """libpq's variables for the clients of this cluster."""
        env = {"PGHOST": str(self.data), "PGPORT": str(self.port), "PGUSER": _SUPERUSER, "PGDATABASE": "postgres"}
        return env | self.tcp.env if self.tcp else env

    @property
    def conninfo(self) -> str:
        return _conninfo(self.data, self.port)

    def plain_settings(self, names: Iterable[str]) -> list[str]:
        """Return those of the named settings that are numbers, booleans or enums."""
        query = "SELECT lower(name) FROM pg_settings WHERE vartype <> 'string' AND lower(name) = ANY (%s)"
        try:
            with self.target.connect() as session:
                return [name for (name,) in session.execute(query, [list(names)])]
        except psycopg.Error as error:
            self.raise_if_failed(grace=1)
            raise BuildMisbehaved(self.name, f"the {self.name} server did not list its settings: {error}") from error

    def log_size(self) -> int:
        return self.log.stat().st_size

    def log_since(self, offset: int) -> str:
        with self.log.open("rb") as file:
            file.seek(offset)
            return file.read().decode(errors="surrogateescape")

    def raise_if_failed(self, grace: float = 0) -> None:
        """Raise with the errors in the log if the server has exited, or does so within `grace` seconds."""
        if wait_until(lambda: self.process.poll() is not None, grace):
            lines = self.log_since(max(0, self.log_size() - 200_000)).splitlines()
            errors = "\n".join([line for line in lines if _FATAL_LOG_LINE.search(line)][:6])
            status = self.process.returncode
            how = describe_exit(status) if status else "shut down"
            details = f":\n{tail(errors)}" if errors else ""
            which = f"standby of {self.name}" if self.is_standby else f"{self.name} server"
            raise BuildMisbehaved(self.name, f"the {which} {how}{details}")


@contextlib.contextmanager
def data_template(build: Build) -> Iterator[Path]:
    """Yield a fresh data folder. Copying it is several times faster than another initdb."""
    with _data_folder() as data:
        options = ["--username", _SUPERUSER, "--auth", "trust", "--encoding", "UTF8", "--no-locale", "--no-sync"]
        try:
            # initdb cannot write in /dev/shm, and so chooses System V's dynamic shared memory.
            run_confined([build.bindir / "initdb", "--pgdata", data, *options], data, timeout=300)
        except PgdrillError as error:
            raise BuildMisbehaved(build.info.name, f"{build.info.name}: {error}") from error
        yield data


@contextlib.contextmanager
def start_cluster(
    build: Build,
    settings: Mapping[str, str],
    connections: int,
    template: Path | None = None,
    also_writable: Sequence[Path] = (),
    *,
    is_standby: bool = False,
    disk: SlowDisk | None = None,
) -> Iterator[Cluster]:
    """Start a server with room for `connections` sessions, unless `settings` has its own max_connections.

    It can write only in its data folder and in `also_writable`.
    """
    _allow_descriptors(connections + _SPARE_DESCRIPTORS)
    with contextlib.ExitStack() as stack:
        if template:
            data = stack.enter_context(_data_folder())
            run(["cp", "-a", f"{template}/.", data], user=server_user(), cwd=data)
        else:
            data = stack.enter_context(data_template(build))
        cgroup = stack.enter_context(cgroup_if_allowed())  # A recorder that needs a cgroup reports its absence.
        run_settings = {"listen_addresses": "", "max_connections": str(connections), **settings}
        if is_standby:
            run(["touch", data / "standby.signal"], user=server_user(), cwd=data)
        tcp = stack.enter_context(tcp_access(data, run_settings, _SUPERUSER))
        port = tcp.port if tcp else _SOCKET_PORT
        options = {**run_settings, **FIXED_SETTINGS, "port": port, "unix_socket_directories": f'"{data}"'}
        log = data.parent / "server.log"
        with log.open("ab") as output:
            process = stack.enter_context(
                spawn(
                    [build.bindir / "postgres", "-D", data, *(f"--{key}={value}" for key, value in options.items())],
                    env=disk.install(data) if disk else None,
                    user=server_user(),
                    cwd=data,
                    cgroup=cgroup,
                    confinement=Confinement([data, *also_writable], bind_port=tcp.port if tcp else None),
                    stdout=output,
                    stderr=output,
                    death_signal=signal.SIGQUIT,  # an immediate shutdown, which takes the backends along
                )
            )
        conninfo = _conninfo(data, port)
        connect = functools.partial(psycopg.connect, conninfo, application_name=MONITOR_NAME, autocommit=True)
        target = Target(connect, build.info.major, process.pid, cgroup)
        cluster = Cluster(build.info.name, process, data, log, target, run_settings, tcp, is_standby, disk)
        if not wait_until(lambda: _is_ready(cluster), 60):
            log_tail = tail(cluster.log_since(0))
            raise BuildMisbehaved(cluster.name, f"the {cluster.name} server was not ready within 60 s:\n{log_tail}")
        if disk:
            require_loaded(process.pid)
        if tcp:
            _set_password(cluster, tcp.verifier)
        yield cluster


def _set_password(cluster: Cluster, verifier: str) -> None:
    try:
        with cluster.target.connect() as session:
            session.execute("SET synchronous_commit = off")  # A synchronous standby has not started yet.
            session.execute("SET default_transaction_read_only = off")
            session.execute(sql.SQL("ALTER ROLE CURRENT_USER PASSWORD {}").format(verifier))
    except psycopg.Error as error:
        cluster.raise_if_failed(grace=1)
        raise BuildMisbehaved(cluster.name, f"the {cluster.name} server did not set a password: {error}") from error


@contextlib.contextmanager
def _data_folder() -> Iterator[Path]:
    with scratch_folder() as folder:
        data = folder / "data"
        if len(os.fsencode(data / ".s.PGSQL.65535")) > _MAX_SOCKET_PATH or "," in str(data):
            raise PgdrillError(f"{folder.parent} cannot hold a Unix socket: set TMPDIR to a short path with no comma")
        data.mkdir(mode=0o700)
        if user := server_user():
            folder.chmod(0o711)
            os.chown(data, *user)
            if run(["test", "-w", data], user=user, check=False, cwd=Path("/")).returncode:
                raise PgdrillError(f"the server's user cannot enter {folder.parent}: set TMPDIR to another folder")
        yield data


def _is_ready(cluster: Cluster) -> bool:
    cluster.raise_if_failed()
    with contextlib.suppress(FileNotFoundError):
        status = (cluster.data / "postmaster.pid").read_text(errors="replace").split()[-1:]
        return status in (["ready"], ["standby"])
    return False


def _conninfo(data: Path, port: int) -> str:
    # psycopg runs in this process, so the caller's own PG* variables must find nothing left to fill in.
    overrides = "hostaddr='' options='' target_session_attrs=any connect_timeout=30"
    return make_conninfo(overrides, host=str(data), port=port, user=_SUPERUSER, dbname="postgres")


def _allow_descriptors(needed: int) -> None:
    """Raise this process's own limit, which the server and the clients inherit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < needed:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed, max(hard, needed)))
        except (ValueError, OSError):
            problem = f"this scenario needs {needed} open files and the hard limit is {hard}"
            raise PgdrillError(f"{problem}: raise it, or run as root") from None
