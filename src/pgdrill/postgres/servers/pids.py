"""A server in a container reports other pids than the host and its tracers see."""

from pathlib import Path

from pgdrill.postgres.servers.target import Target


def namespace_pids(pid: int) -> list[int]:
    """A process's pid in each namespace, from ours inwards. Empty once it is gone."""
    try:
        status = Path(f"/proc/{pid}/status").read_bytes()
    except OSError:
        return []
    return next((list(map(int, line.split()[1:])) for line in status.splitlines() if line.startswith(b"NSpid:")), [pid])


class Pids:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._nested = target.postmaster is not None and len(namespace_pids(target.postmaster)) > 1
        self._inner: dict[int, int] = {}
        self._outer: dict[int, int] = {}

    def refresh(self) -> None:
        """Learn the new backends, and forget those that have gone."""
        if self._nested:
            known = self._inner
            self._inner = {pid: known.get(pid) or [0, *namespace_pids(pid)][-1] for pid in self._target.pids()}
            self._outer = {inside: outside for outside, inside in self._inner.items()}

    def of_sql(self, host_pid: int) -> int:
        """0 if it is not known."""
        return self._inner.get(host_pid, 0) if self._nested else host_pid

    def of_host(self, sql_pid: int) -> int:
        return self._outer.get(sql_pid, 0) if self._nested else sql_pid
