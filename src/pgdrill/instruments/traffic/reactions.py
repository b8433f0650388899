"""Count the statements that follow deliveries, and the CPU time of the backends that run them."""

from collections.abc import Callable

from pgdrill.capture.bpftrace import ProbeRecorder
from pgdrill.capture.probe_output import Maps
from pgdrill.capture.recorder import ClosedWindow, Recorded, Setup
from pgdrill.errors import Unavailable
from pgdrill.instruments.traffic.readings import Reaction, Reactions
from pgdrill.postgres.servers.target import own_cpu_seconds


class ReactionCounter(ProbeRecorder):
    tags = (Reactions.tag(),)
    probe = "reactions.bt"
    keys_per_process = 1

    def __init__(self, setup: Setup, to_sql_pid: Callable[[int], int]) -> None:
        super().__init__(setup)
        self._to_sql_pid = to_sql_pid
        self._pids: list[int] = []
        self._cpu: dict[int, float] = {}

    def wait_ready(self) -> None:
        super().wait_ready()
        self._pids = self.target.pids()

    def begin(self) -> None:
        self._cpu = {pid: own_cpu_seconds(pid) for pid in self._pids}

    def end(self) -> None:
        used = {pid: own_cpu_seconds(pid) - before for pid, before in self._cpu.items()}
        self._cpu = {pid: seconds for pid, seconds in used.items() if seconds > 0}

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        if not maps.scalar("@gaps_us"):
            raise Unavailable("too little was delivered while statements were counted")
        delivered, statements, writes, since = map(maps.counts, ("@delivered", "@statements", "@writes", "@since_us"))
        sessions = {
            self._to_sql_pid(key[0]): Reaction(
                deliveries=delivered.get(key, 0),
                statements=statements.get(key, 0),
                writes=writes.get(key, 0),
                seconds_since=since.get(key, 0) / 1e6,
                cpu_seconds=self._cpu.get(key[0]),
            )
            for key in delivered.keys() | statements.keys()
        }
        yield Reactions(sessions=sessions, chance_seconds=maps.scalar("@gap_squares") / maps.scalar("@gaps_us") / 2e6)
