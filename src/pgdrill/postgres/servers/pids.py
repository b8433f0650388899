"""A server in a container reports other pids than the host and its tracers see."""

from pathlib import Path

from pgdrill.postgres.servers.target import Target


def namespace_pids(pid: int) -> list[int]:
    """Return a process's pid in each namespace, from pgdrill's inwards. A process that is gone has the one pid 0."""
    try:
        status = Path(f"/proc/{pid}/status").read_bytes()
    except OSError:
        return [0]
    return next((list(map(int, line.split()[1:])) for line in status.splitlines() if line.startswith(b"NSpid:")), [pid])


class PidTranslator:
    """Translates between the host's pids and those that SQL reports. An unknown pid translates to 0."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._nested = target.postmaster is not None and len(namespace_pids(target.postmaster)) > 1
        self._sql_pids: dict[int, int] = {}
        self._host_pids: dict[int, int] = {}

    def refresh(self) -> None:
        """Learn the new backends, and forget those that have gone."""
        if self._nested:
            known = self._sql_pids
            self._sql_pids = {pid: known.get(pid) or namespace_pids(pid)[-1] for pid in self._target.pids()}
            self._host_pids = {inside: outside for outside, inside in self._sql_pids.items()}

    def to_sql_pid(self, host_pid: int) -> int:
        return self._sql_pids.get(host_pid, 0) if self._nested else host_pid

    def to_host_pid(self, sql_pid: int) -> int:
        return self._host_pids.get(sql_pid, 0) if self._nested else sql_pid
