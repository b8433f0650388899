"""Servers and loads that pgdrill did not start, for it to attach to."""

import contextlib
import json
import os
import pwd
import resource
import select
import shutil
import signal
import socket
import socketserver
import subprocess
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

import msgspec
import psutil
import psycopg
from psycopg import sql

from pgdrill.instruments.registry import open_run
from pgdrill.live.attach.run import run_attach
from pgdrill.live.attach.schedule import choose_passes
from pgdrill.postgres.servers.login import Login
from pgdrill.summaries import summarize
from support.programs import PGDRILL, eventually, pgdrill, system_prefix

OWNER = pwd.getpwnam("daemon") if os.geteuid() == 0 else None
AS_OWNER = {"user": OWNER.pw_uid, "group": OWNER.pw_gid, "extra_groups": []} if OWNER else {}
# This runs a command as `nobody`, who may still read every file, since the checkout can be in root's home.
WITHOUT_ROOT = []
if OWNER:
    WITHOUT_ROOT = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--securebits=+no_setuid_fixup"]
    WITHOUT_ROOT += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
CLEAN_ENV = {key: value for key, value in os.environ.items() if not key.startswith("PG")}


@dataclass
class Server:
    folder: Path
    port: int
    process: subprocess.Popen

    @property
    def dsn(self):
        return f"host={self.folder} port={self.port} user=postgres dbname=postgres"

    @property
    def postmaster(self):
        """The postmaster's pid, as the host sees it."""
        started = psutil.Process(self.process.pid)
        return started.children()[0].pid if started.name() == "unshare" else started.pid

    def connect(self, **options):
        return psycopg.connect(self.dsn, autocommit=True, **options)

    def one(self, query):
        with self.connect() as session:
            return session.execute(query).fetchone()[0]

    def wait_for_event(self, pid, event):
        eventually(lambda: self.one(f"SELECT wait_event FROM pg_stat_get_activity({pid})") == event)

    def log(self):
        return (self.folder / "log").read_text()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def open_folder():
    """A folder that the server's user owns and anyone can enter."""
    with tempfile.TemporaryDirectory(prefix="attach-test-", dir="/var/tmp") as name:
        Path(name).chmod(0o755)
        if OWNER:
            shutil.chown(name, OWNER.pw_uid)
        yield Path(name)


@contextlib.contextmanager
def server(prefix=None, *, tcp=False, hba=None, cgroup=None, contained=False, **settings):
    bindir = Path(prefix or system_prefix()) / "bin"
    with open_folder() as folder, (folder / "log").open("w") as log:
        data, port = folder / "data", free_port()
        initdb = [bindir / "initdb", "-D", data, "-U", "postgres", "-A", "trust", "--no-sync", "--no-locale"]
        subprocess.run([*initdb, "-E", "UTF8"], check=True, capture_output=True, cwd="/", **AS_OWNER)
        if hba:
            (data / "pg_hba.conf").write_text(hba)
        settings = {"max_connections": 250, "listen_addresses": "127.0.0.1" if tcp else "", **settings}
        argv = [bindir / "postgres", "-D", data, "-k", folder, "-p", str(port)]
        argv += [f"--{key}={value}" for key, value in settings.items()]

        def prepare():
            if cgroup:
                (cgroup / "cgroup.procs").write_text("0")
            if OWNER and not contained:
                os.setgid(OWNER.pw_gid)
                os.setuid(OWNER.pw_uid)

        if contained:  # Debian's server finds its files by way of ../../../../share
            (inside := folder / "inside").mkdir()
            argv[0] = inside / argv[0].relative_to("/usr")
            become = f"setpriv --reuid={OWNER.pw_uid} --regid={OWNER.pw_gid} --clear-groups"
            script = f'mount --bind /usr {inside} && exec {become} "$@"'
            argv = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script, "sh", *argv]
        with subprocess.Popen(argv, stderr=log, cwd="/", preexec_fn=prepare, start_new_session=True) as process:
            started = Server(folder, port, process)
            try:
                eventually(lambda: "ready to accept connections" in started.log() or process.poll() is not None)
                assert process.poll() is None, started.log()
                yield started
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGQUIT)


@contextlib.contextmanager
def listeners(target, count, channel="channel", *, reading=True, application=""):
    """Sessions that listen. What they receive is thrown away unparsed, to keep the client cheap."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with contextlib.ExitStack() as stack:
        sessions = [
            stack.enter_context(contextlib.closing(target.connect(application_name=application))) for _ in range(count)
        ]
        for session in sessions:
            session.execute(sql.SQL("LISTEN {}").format(sql.Identifier(channel)))
        done = threading.Event()

        def discard():
            while not done.wait(0.02):
                for session in sessions:
                    with contextlib.suppress(OSError):
                        os.read(session.fileno(), 1 << 20)

        if reading:
            reader = threading.Thread(target=discard)
            reader.start()
            stack.callback(reader.join)
            stack.callback(done.set)
        yield sessions


def pgbench_command(target, *options):
    return [system_prefix() / "bin" / "pgbench", *map(str, options), target.dsn]


@contextlib.contextmanager
def started_load(target, script, clients=1, *options, application="pgbench"):
    """pgbench, running `script` until the block ends. With no script, `options` choose a built-in one."""
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(script or "")
        file.flush()
        argv = pgbench_command(
            target, "-n", "-c", clients, "-T", 3600, *options, *(["-f", file.name] if script else [])
        )
        env = {**CLEAN_ENV, "PGAPPNAME": application}
        with subprocess.Popen(argv, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                yield process
            finally:
                process.kill()


@contextlib.contextmanager
def load(target, script, clients=1, *options, application="pgbench"):
    """The same, once each of its sessions has run a statement."""
    with started_load(target, script, clients, *options, application=application) as process:
        busy = f"SELECT count(*) FROM pg_stat_activity WHERE application_name = '{application}' AND query <> ''"
        eventually(lambda: target.one(busy) >= clients)
        yield process


def attach(dsn, out, *options, seconds=2):
    """Attach, and return the one result of the summary."""
    done = pgdrill("attach", "--dsn", dsn, "--time", seconds, "--out", out, "--format", "json", *options)
    [result] = json.loads(done.stdout)["results"]
    return result


def watch(dsn, out, passes, *, seconds):
    """Attach in this process, without drawing the report, and return the one result of the summary."""
    run_attach(Login(dsn), seconds, choose_passes(passes), out)
    [result] = summarize(open_run(out)).results
    fields = msgspec.to_builtins(result)
    return fields | fields["parts"]  # as in the JSON


def readings(out, kind):
    """Return the readings of one kind in an attach's run folder, in the order of their windows."""
    captures = open_run(out).measurements.values()
    return [reading for capture in captures for reading in capture.readings if isinstance(reading, kind)]


def findings(result):
    return {finding["id"]: finding["text"] for finding in result["findings"]}


def start_attach(dsn, out, *options):
    """Start an attach in another process, and return it once it has finished its first window."""
    argv = [*PGDRILL, "attach", "--dsn", dsn, "--out", out, *options]
    process = subprocess.Popen(argv, stderr=subprocess.PIPE, text=True)
    eventually(
        lambda: (
            ((out / "manifest.json").exists() and "attach.001" in (out / "manifest.json").read_text())
            or process.poll() is not None
        )
    )
    assert process.poll() is None, process.stderr.read()
    return process


@contextlib.contextmanager
def proxy(target, address):
    """Relay connections from a Unix socket's path, or a loopback (host, port), to a server."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.socket(socket.AF_UNIX) as upstream, contextlib.suppress(OSError):
                upstream.connect(f"{target.folder}/.s.PGSQL.{target.port}")
                other = {upstream: self.request, self.request: upstream}
                while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                    other[source].sendall(data)

    kind = socketserver.ThreadingUnixStreamServer if isinstance(address, str) else socketserver.ThreadingTCPServer
    with kind(address, Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.02,)).start()
        try:
            yield
        finally:
            relay.shutdown()
