"""Hand over what the SQL sampler has seen of a live server since the last window."""

from pgdrill.capture.recorder import ClosedWindow, Recorded, Recorder, Setup
from pgdrill.instruments.sessions.tracker import SessionTracker, roles_of
from pgdrill.instruments.waits.readings import WaitEvents
from pgdrill.instruments.waits.sampler import SamplerThread
from pgdrill.runs.schema import Role

_STUCK_SECONDS = 1


class SessionRecorder(Recorder):
    """Its sampler runs between windows too, so `read` may be called after every one."""

    tags = ("sessions", "stuck-sessions", "wait-events")

    def __init__(self, setup: Setup, tracker: SessionTracker, thread: SamplerThread) -> None:
        super().__init__(setup)
        self._tracker, self._thread = tracker, thread
        self.roles: dict[int, Role] = {}  # of the last window, by the host's pids

    def read(self, window: ClosedWindow) -> Recorded:
        seconds = window.load.seconds if window.load else _STUCK_SECONDS
        sessions, stuck = self._tracker.take(stuck_from=min(seconds, _STUCK_SECONDS))
        roles = roles_of(sessions)
        self.roles = {self._tracker.pids.to_host_pid(pid): role for pid, role in roles.items()}
        yield from (stuck, sessions)
        if samples := self._thread.take(lambda pid: roles.get(pid, "other")):
            yield WaitEvents(samples=samples)
