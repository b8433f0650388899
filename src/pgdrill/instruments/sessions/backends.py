"""What only the server's host can tell of a session: its channels, and the program at its other end."""

import functools
import time
from collections.abc import Collection

from msgspec.structs import replace

from pgdrill.instruments.sessions.session import TrackedSession
from pgdrill.postgres.servers.clients import client_programs
from pgdrill.postgres.servers.listened_channels import ListenedChannels
from pgdrill.postgres.servers.pids import PidTranslator
from pgdrill.postgres.servers.target import Target

_MAX_CHANNEL_READS = 200  # in one sample
_CHANNEL_SECONDS = 3  # between two reads of one backend's channels, unless it was seen to change them
_MAX_PROGRAM_LOOKUPS = 3  # for one session
_MAX_LOOKUP_COST = 0.002  # of a core


class BackendReader:
    def __init__(self, target: Target, pids: PidTranslator) -> None:
        self._target, self._pids = target, pids
        self._lookup_due = 0.0

    @functools.cached_property
    def _channels(self) -> ListenedChannels | None:
        return ListenedChannels.find(self._target.postmaster, self._target.major)

    def update_channels(self, sessions: Collection[TrackedSession], now: float) -> None:
        due = [
            session
            for session in sessions
            if session.listening and session.may_have_new_channels and _is_due(session, now)
        ]
        if due and self._channels:
            for session in sorted(due, key=lambda session: session.channels_read_at)[:_MAX_CHANNEL_READS]:
                session.update_channels(self._channels.read(self._pids.to_host_pid(session.row.pid)), now)

    def update_programs(self, sessions: Collection[TrackedSession]) -> None:
        """Name the clients of the sessions that have no application name."""
        if not self._target.postmaster or time.monotonic() < self._lookup_due:
            return
        nameless = {
            self._pids.to_host_pid(session.row.pid): session
            for session in sessions
            if session.row.user and not session.row.application and session.program_lookups < _MAX_PROGRAM_LOOKUPS
        }
        started = time.thread_time()
        programs = client_programs(nameless)
        self._lookup_due = time.monotonic() + (time.thread_time() - started) / _MAX_LOOKUP_COST
        for pid, session in nameless.items():
            session.program_lookups += 1
            if pid in programs:
                session.program_lookups = _MAX_PROGRAM_LOOKUPS
                session.record.who = replace(session.record.who, program=session.mask(programs[pid]))


def _is_due(session: TrackedSession, now: float) -> bool:
    verb, _ = session.row.verb_and_channel()
    return verb in ("listen", "unlisten") or now - session.channels_read_at >= _CHANNEL_SECONDS
