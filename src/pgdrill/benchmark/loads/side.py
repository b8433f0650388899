"""A side: one build's fresh server, and one run of a scenario's script on it, which stops at each `measure`."""

import contextlib
import os
import re
import shlex
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import psycopg

from pgdrill.benchmark.loads.client.listeners import Listeners, start_listeners
from pgdrill.benchmark.loads.client.own_clients import own_clients
from pgdrill.benchmark.loads.command_output import CommandResult, NothingDone, SessionTimedOut, read_result
from pgdrill.benchmark.loads.script import Workload, drain_seconds
from pgdrill.benchmark.loads.shell import Shell, start_shell
from pgdrill.benchmark.loads.transaction_log import READ_CLOCK
from pgdrill.benchmark.loads.verbs import (
    MeasureCall,
    StandbyCall,
    parse_disk,
    parse_listeners,
    parse_measure,
    parse_settings,
    parse_standby,
)
from pgdrill.errors import BuildMisbehaved, PgdrillError, UsageError
from pgdrill.postgres.builds.build import Build
from pgdrill.postgres.servers.cluster import Cluster, start_cluster
from pgdrill.postgres.servers.listener_positions import ListenerPositions
from pgdrill.postgres.servers.slow_disk import SlowDisk
from pgdrill.postgres.servers.standby import primary_settings, start_standby
from pgdrill.postgres.servers.tcp import LOOPBACK
from pgdrill.runs.schema import Cell, Conditions
from pgdrill.system.process import commands, loggable
from pgdrill.system.progress import warn
from pgdrill.system.scratch import cgroup_if_allowed

_OWN_SESSIONS = 2  # ping-pong's second connection, and a recorder's
_SPARE_SESSIONS = 20


class RestartWithNewSettings(Exception):
    """The script needs other settings than its server has. `ServerRequirements` now has them: start again."""


class ConnectionLimit(PgdrillError):
    """The scenario needs more connections than a max_connections that the user or the script has set."""


class LoadTimedOut(BuildMisbehaved):
    """A build's server timed out a session of the measured command."""


@dataclass(frozen=True)
class Testbed:
    """What every side of a run shares."""

    client: Path
    tools: Path | None  # The folder of psql and the shared pgbench, unless they are on PATH.
    templates: Mapping[str, Path]
    settings: Mapping[str, str]
    timeout: float
    build_settings: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    own_clients: bool = False  # Whether each build is loaded by its own pgbench and libpq.
    default_settings: Mapping[str, str] = field(default_factory=dict)  # A scenario's `setting` overrides these.

    def settings_of(self, build: str) -> dict[str, str]:
        return {**self.settings, **self.build_settings.get(build, {})}


@dataclass
class ServerRequirements:
    """What a workload asks of its servers, learnt as its script runs. Every build gets the same."""

    connections: int = 250
    settings: dict[str, str] = field(default_factory=dict)
    standby: StandbyCall | None = None
    disk: SlowDisk | None = None
    warned_of_host: bool = False


@dataclass
class Side:
    testbed: Testbed
    workload: Workload
    requirements: ServerRequirements
    cluster: Cluster
    standby: Cluster | None
    listeners: Listeners
    shell: Shell
    cgroup: Path | None  # The cgroup of the script and the listening client.
    _calls: list[MeasureCall] = field(default_factory=list)

    @property
    def call(self) -> MeasureCall:
        """The `measure` at which the script waits."""
        return self._calls[-1]

    @property
    def cell(self) -> Cell:
        params = {**self.workload.params, **self.call.at}
        return Cell(scenario=self.workload.scenario.name, build=self.cluster.name, params=params)

    @property
    def scripts(self) -> list[Path]:
        """The files that the measured pgbench runs."""
        return [self.shell.cwd() / name for name in self.call.files]

    @property
    def conditions(self) -> Conditions:
        """How the server is set up. The way in which its load runs is filled in later."""
        if not self.standby:
            return Conditions(transport=self.cluster.transport)
        is_sync = self.cluster.settings.get("synchronous_standby_names")
        return Conditions(transport=self.cluster.transport, standby="sync" if is_sync else "async")

    def standby_pids(self) -> list[int]:
        return self.standby.target.pids() if self.standby else []

    def standby_cpu(self) -> float:
        """Return the standby's CPU seconds so far."""
        return (self.standby.target.cpu_seconds() or 0) if self.standby else 0

    def advance(self) -> bool:
        """Let the script go on to its next `measure`. Return False if it ends instead."""
        if self._calls:
            self.shell.reply("done")
        with self.reporting_server_crash():
            while request := self._request(0, "between verbs"):
                verb, *words = request
                if verb == "measure":
                    self._start_point(words)
                    return True
                if verb == "listeners":
                    self._add_listeners(words)
                elif verb == "standby":
                    self._require_standby(parse_standby(words))
                elif verb == "disk":
                    self._require_disk(parse_disk(words))
                else:
                    self._require_settings(parse_settings(words, "setting"))
                self.shell.reply("ok")
            if not self._calls:
                output = self.shell.output_tail()
                raise PgdrillError(f"scenario {self.workload.label} ended before any `measure`{output}")
        return False

    def start_command(self, arguments: list[str], options: str) -> None:
        argv = [*self.call.command, *arguments]
        if argv[0] == "pingpong":
            argv.insert(0, str(self.testbed.client))
        env = {**self.cluster.env, "PGOPTIONS": options} if options else self.cluster.env
        commands.info("%s %s", " ".join(f"{key}={shlex.quote(value)}" for key, value in env.items()), loggable(argv))
        self.shell.run_command([*self._command(), *arguments], options)

    def await_command(self, seconds: float) -> CommandResult:
        """Wait for the measured command to end, which should take about `seconds`."""
        name = Path(self.call.command[0]).name
        request = self._request(3 * seconds, f"in {name}")
        if not request:
            raise PgdrillError(f"scenario {self.workload.label} ended in the middle of `measure`")
        try:
            return read_result(name, int(request[1]), self.shell.command_output())
        except NothingDone:
            raise
        except SessionTimedOut as error:
            raise LoadTimedOut(self.cluster.name, str(error)) from error
        except PgdrillError as error:
            raise BuildMisbehaved(self.cluster.name, str(error)) from error

    def listening_pids(self) -> list[int]:
        """Return the server's own list of listeners, with any that the script started, or [] if it is unreadable."""
        target = self.cluster.target
        with contextlib.suppress(psycopg.Error), target.connect() as session:
            places = ListenerPositions.find(session, target.postmaster, target.major)
            return list(places.sample(time.time()) or ()) if places else []
        return []

    def raise_if_failed(self) -> None:
        self.cluster.raise_if_failed()
        if self.standby:
            self.standby.raise_if_failed()
        self.listeners.raise_if_failed()

    @contextlib.contextmanager
    def reporting_server_crash(self) -> Iterator[None]:
        """If the server has died, report that in place of the error of a client, which notices first."""
        try:
            yield
        except (UsageError, ConnectionLimit):
            raise
        except (PgdrillError, OSError):
            self.cluster.raise_if_failed(grace=1)
            raise

    def _request(self, extra_seconds: float, doing: str) -> list[str] | None:
        return self.shell.request(self.testbed.timeout + extra_seconds, self.raise_if_failed, doing)

    def _command(self) -> list[str]:
        """Return the measured command. At a fixed rate it names copies of its scripts, which pgbench times rightly."""
        words = list(self.call.command)
        for number, (name, path) in enumerate(zip(self.call.files, self.scripts, strict=True)):
            if self.call.throttled and path.is_file() and os.access(path, os.R_OK):
                copy = self.shell.write_file(f"{number}-{path.name}", path.read_bytes() + READ_CLOCK)
                file_argument = re.compile(rf"(|-\w*f|--fi\w*=){re.escape(name)}(@\d+|)")
                for index, word in enumerate(words):
                    if match := file_argument.fullmatch(word):
                        words[index] = f"{match[1]}{copy}{match[2]}"
        return words

    def _add_listeners(self, words: list[str]) -> None:
        call = parse_listeners(words)
        commands.info("# listeners %s", loggable(words))
        is_own_server = call.host.replace("localhost", LOOPBACK) == "{PGHOST}:{PGPORT}".format_map(self.cluster.env)
        if not (is_own_server or self.requirements.warned_of_host):
            self.requirements.warned_of_host = True
            warn("listeners connect to the scenario's own server, whatever PGHOST and PGPORT say")
        if call.check_order:
            self._require_settings({"track_commit_timestamp": "on"})
        self._require_connections(call.count + 1)
        drain = drain_seconds(call.drain or self.workload.params.get("drain", "eager"))
        for _ in range(call.count):
            self.listeners.add(call, drain)

    def _start_point(self, words: list[str]) -> None:
        call = parse_measure(words)
        if any(call.at == earlier.at for earlier in self._calls):
            rule = "a scenario that measures more than once needs a different --at NAME=VALUE each time"
            raise UsageError(f"measure: {rule}")
        self._require_connections(call.clients)
        self._calls.append(call)

    def _require_settings(self, settings: dict[str, str]) -> None:
        for name, value in settings.items():
            if self.requirements.settings.get(name, value) != value:
                raise UsageError(f"setting: a scenario can give {name} only one value. Sweep it with `param`")
        self.requirements.settings |= settings
        overrides = self.testbed.settings_of(self.cluster.name)
        if any(self.cluster.settings.get(name) != overrides.get(name, value) for name, value in settings.items()):
            raise RestartWithNewSettings

    def _require_standby(self, call: StandbyCall) -> None:
        if self.requirements.standby not in (None, call):
            raise UsageError("standby: a scenario can have only one, with or without --sync")
        self.requirements.standby = call
        if not self.standby:
            raise RestartWithNewSettings

    def _require_disk(self, disk: SlowDisk | None) -> None:
        if self.requirements.disk not in (None, disk):
            raise UsageError("disk: a scenario can have only one. Sweep it with `param`")
        self.requirements.disk = disk
        if self.cluster.disk != disk:
            raise RestartWithNewSettings

    def _require_connections(self, extra: int) -> None:
        needed = len(self.listeners.all) + extra + _OWN_SESSIONS
        limit = int(self.cluster.settings["max_connections"])
        if needed <= limit:
            return
        if "max_connections" in {**self.requirements.settings, **self.testbed.settings_of(self.cluster.name)}:
            raise ConnectionLimit(f"{self.workload.label} needs {needed} connections, and max_connections is {limit}")
        self.requirements.connections = needed + _SPARE_SESSIONS
        raise RestartWithNewSettings


@contextlib.contextmanager
def start_side(testbed: Testbed, workload: Workload, requirements: ServerRequirements, build: Build) -> Iterator[Side]:
    for_standby = primary_settings(sync=requirements.standby.sync) if requirements.standby else {}
    settings = {**testbed.default_settings, **for_standby, **requirements.settings}
    settings |= testbed.settings_of(build.info.name)
    template = testbed.templates[build.info.name]
    connections = int(settings.get("max_connections", requirements.connections))
    defaults = {name: values[0] for name, values in workload.scenario.defaults.items() if name in os.environ}
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(start_cluster(build, settings, connections, template, disk=requirements.disk))
        standby = stack.enter_context(start_standby(build, cluster, template)) if requirements.standby else None
        client, log_folder = testbed.client, None
        if testbed.own_clients:
            port = cluster.port if cluster.tcp else None
            client, log_folder = stack.enter_context(own_clients(build, testbed.client, port))
        folders = [client.parent if testbed.own_clients else None, testbed.tools, os.environ.get("PATH", os.defpath)]
        path = os.pathsep.join(str(folder) for folder in folders if folder)
        variables = {**defaults, **workload.params, "PATH": path, "PGDRILL_CLIENT": str(client), **cluster.env}
        variables["PGDATA"] = str(cluster.data)

        cgroup = stack.enter_context(cgroup_if_allowed())  # It also holds processes that leave the script's group.
        listeners = stack.enter_context(start_listeners(client, cluster.env, cgroup))
        shell = stack.enter_context(start_shell(workload.scenario, variables, cgroup, log_folder))
        yield Side(testbed, workload, requirements, cluster, standby, listeners, shell, cgroup)
