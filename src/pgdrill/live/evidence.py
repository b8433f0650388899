"""Everything that a run holds about a live server. Its findings are derived from this."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.waits.readings import CommitLock, WaitSample
from pgdrill.instruments.waits.summary import wait_samples
from pgdrill.live.activity.holder import HolderTime, timed_holder
from pgdrill.live.activity.senders import SenderUsers, infer_notifiers, sender_users
from pgdrill.live.activity.sessions import Histories, SessionHistory, follow_sessions
from pgdrill.live.activity.strain import Strain, find_strain
from pgdrill.live.activity.view import ServerActivity, server_activity
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Capture, Cell, HostUsage, Load


@dataclass(frozen=True, eq=False)
class LiveEvidence(Evidence):
    """The load is the server's own. It has other work than NOTIFY, and it may differ from one window to the next."""

    @classmethod
    def of(cls, run: Run, cell: Cell) -> Self:
        return cls(run, cell, run.captures(cell))

    @cached_property
    def samples(self) -> list[WaitSample]:
        return wait_samples(self)

    @cached_property
    def sessions(self) -> Histories:
        sessions = follow_sessions(self.captures, self.samples)
        infer_notifiers(self.captures, sessions, self.senders)
        return sessions

    @cached_property
    def senders(self) -> SenderUsers:
        return sender_users(self.captures)

    @cached_property
    def listeners(self) -> list[SessionHistory]:
        return [session for session in self.sessions.values() if session.listening]

    @cached_property
    def view(self) -> ServerActivity:
        return server_activity(self.captures, self.samples, self.sessions)

    @cached_property
    def strain(self) -> Strain:
        return find_strain(self.captures, self.samples, self.view, self.run.manifest.settings)

    @cached_property
    def holder(self) -> HolderTime | None:
        """Where the commit lock's time went while it was traced. If sessions queued, only that time counts."""
        if during_pileups := self.strain.holder:
            return during_pileups if during_pileups.is_timed else None
        locks = [lock for lock, _ in self.readings(CommitLock)]
        return timed_holder(locks, self.view.host.cpu.throttled, self.samples) if self.view.host else None

    @property
    def span(self) -> tuple[float | None, float | None]:
        return self.view.start, self.view.end

    @property
    def seconds(self) -> float:
        return (self.view.end or 0) - (self.view.start or 0)

    @property
    def sample_seconds(self) -> float:
        """The mean time between two samples."""
        return self.seconds / max(1, len(self.samples) - 1)

    @property
    def is_redacted(self) -> bool:
        """Whether the names are hashed, so that they are of no use in SQL."""
        return "--redact" in self.run.manifest.command

    @property
    def loads(self) -> list[Load]:
        return self.traced

    @property
    def untraced_cpu_us(self) -> None:
        return None

    @property
    def host_usages(self) -> list[HostUsage]:
        return []

    def expected_clients(self, capture: Capture) -> int:
        return 0

    def work_done(self, loads: Sequence[Load]) -> None:
        return None
