"""One run of a scenario's script on one fresh server: serves its verbs, and stops at each `measure`."""

import contextlib
import os
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pgdrill.builds.build import Build
from pgdrill.collect.client.listeners import Listeners, start_listeners
from pgdrill.collect.cluster import Cluster, start_cluster
from pgdrill.collect.scenario.outcome import Outcome, read_outcome
from pgdrill.collect.scenario.script import Workload, drain_seconds
from pgdrill.collect.scenario.shell import Shell, start_shell
from pgdrill.collect.scenario.verbs import MeasureCall, parse_listeners, parse_measure, parse_settings
from pgdrill.errors import PgdrillError, UsageError
from pgdrill.runs.schema import Cell
from pgdrill.system.process import commands

_OWN_SESSIONS = 2  # ping-pong's second connection, and a collector's
_SPARE_SESSIONS = 20


class Reconfigure(Exception):
    """The script needs other settings than its server has. `Needs` now has them: start again."""


class ConnectionLimit(PgdrillError):
    pass


@dataclass(frozen=True)
class Bench:
    """What every session of a run shares."""

    client: Path
    tools: Path | None
    """Where the one pgbench is, unless it is on PATH."""
    templates: Mapping[str, Path]
    settings: Mapping[str, str]
    timeout: float


@dataclass
class Needs:
    """What a workload asks of its servers, learnt as its script runs. Every build gets the same."""

    connections: int = 250
    settings: dict[str, str] = field(default_factory=dict)


@dataclass
class Session:
    bench: Bench
    workload: Workload
    needs: Needs
    cluster: Cluster
    listeners: Listeners
    shell: Shell
    call: MeasureCall | None = None
    """The `measure` at which the script waits."""
    _points: list[dict[str, str]] = field(default_factory=list)

    @property
    def cell(self) -> Cell:
        assert self.call
        params = {**self.workload.params, **self.call.at}
        return Cell(scenario=self.workload.scenario.name, build=self.cluster.name, params=params)

    def advance(self) -> bool:
        """Let the script go on to its next `measure`. False when it has ended."""
        if self.call:
            self.call = None
            self.shell.reply("done")
        with self.blaming_the_server():
            while request := self._request(0, "between verbs"):
                verb, *words = request
                if verb == "measure":
                    self._measure(words)
                    return True
                if verb == "listeners":
                    self._listeners(words)
                else:
                    self._need(parse_settings(words, "setting"))
                self.shell.reply("ok")
            if not self._points:
                raise PgdrillError(
                    f"scenario {self.workload.label} ended before any `measure`{self.shell.last_words()}"
                )
        return False

    def run_command(self, limit: tuple[str, int], seconds: float, options: str = "") -> Outcome:
        """Run the measured command once. It should take about `seconds`."""
        assert self.call
        words = [limit[0], str(limit[1])]
        self._log_command([*self.call.command, *words], options)
        self.shell.reply(" ".join(["run", *words, options]))
        name = Path(self.call.command[0]).name
        request = self._request(3 * seconds, f"in {name}")
        if not request:
            raise PgdrillError(f"scenario {self.workload.label} ended in the middle of `measure`")
        return read_outcome(name, int(request[1]), self.shell.command_output())

    def check(self) -> None:
        self.cluster.check()
        self.listeners.check()

    @contextlib.contextmanager
    def blaming_the_server(self) -> Iterator[None]:
        """When a server dies, its clients notice first. Name the cause, not the symptom."""
        try:
            yield
        except (UsageError, ConnectionLimit):
            raise
        except (PgdrillError, OSError):
            self.cluster.check(grace=1)
            raise

    def _request(self, extra_seconds: float, doing: str) -> list[str] | None:
        return self.shell.request(self.bench.timeout + extra_seconds, self.check, doing)

    def _listeners(self, words: list[str]) -> None:
        call = parse_listeners(words)
        commands.info("# listeners %s", shlex.join(words))
        if call.check_order:
            self._need({"track_commit_timestamp": "on"})
        self._make_room(call.count + 1)
        drain = drain_seconds(call.drain or self.workload.params.get("drain", "eager"))
        for _ in range(call.count):
            self.listeners.add(call.channel_of(len(self.listeners.all)), drain, call.check_order)

    def _measure(self, words: list[str]) -> None:
        call = parse_measure(words)
        if call.at in self._points:
            raise UsageError(
                "measure: a scenario that measures more than once needs a different --at NAME=VALUE each time"
            )
        self._make_room(call.clients)
        self._points.append(call.at)
        self.shell.reply(str(len(words) - len(call.command)))
        self._request(0, "in `measure`")
        self.call = call

    def _need(self, settings: dict[str, str]) -> None:
        for name, value in settings.items():
            if self.needs.settings.get(name, value) != value:
                raise UsageError(f"setting: a scenario can give {name} only one value. Sweep it with `param`")
        self.needs.settings |= settings
        if any(
            self.cluster.settings.get(name) != self.bench.settings.get(name, value) for name, value in settings.items()
        ):
            raise Reconfigure

    def _make_room(self, more: int) -> None:
        needed = len(self.listeners.all) + more + _OWN_SESSIONS
        limit = int(self.cluster.settings["max_connections"])
        if needed <= limit:
            return
        if "max_connections" in {**self.needs.settings, **self.bench.settings}:
            raise ConnectionLimit(f"{self.workload.label} needs {needed} connections, and max_connections is {limit}")
        self.needs.connections = needed + _SPARE_SESSIONS
        raise Reconfigure

    def _log_command(self, argv: list[str], options: str) -> None:
        if argv[0] == "pingpong":
            argv = [str(self.bench.client), *argv]
        env = {**self.cluster.env, **({"PGOPTIONS": options} if options else {})}
        commands.info("%s %s", " ".join(f"{key}={shlex.quote(value)}" for key, value in env.items()), shlex.join(argv))


@contextlib.contextmanager
def start_session(bench: Bench, workload: Workload, needs: Needs, build: Build) -> Iterator[Session]:
    settings = {**needs.settings, **bench.settings}
    connections = int(settings.get("max_connections", needs.connections))
    path = os.pathsep.join([*([str(bench.tools)] if bench.tools else []), os.environ.get("PATH", os.defpath)])
    defaults = {name: values[0] for name, values in workload.scenario.defaults.items() if name in os.environ}
    variables = {**defaults, **workload.params, "PATH": path, "PGDRILL_CLIENT": str(bench.client)}
    with (
        start_cluster(build, settings, connections, bench.templates[build.info.name]) as cluster,
        start_listeners(bench.client, cluster.env) as listeners,
        start_shell(workload.scenario, {**variables, **cluster.env}) as shell,
    ):
        yield Session(bench, workload, needs, cluster, listeners, shell)
