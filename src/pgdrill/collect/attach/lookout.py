"""Sample wait events for the whole of a run. On a slow host, starting and reading tracers takes much of it."""

import collections
import contextlib
import threading
from collections.abc import Iterator

import psycopg

from pgdrill.collect.attach.connection import TOO_BUSY, Session
from pgdrill.collect.collectors.wait_events import Look, look

_SECONDS_PER_SESSION = 0.001  # a look's cost grows with the number of sessions, so the pause does too
_MOST_WAITING = 200


class Lookout:
    def __init__(self, session: Session, interval: float) -> None:
        self._session = session
        self._interval = interval
        self._looks: collections.deque[Look] = collections.deque(maxlen=_MOST_WAITING)
        self._failure: psycopg.Error | None = None
        self.over = threading.Event()

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def take(self) -> list[Look]:
        """The looks since the last call."""
        return [self._looks.popleft() for _ in range(len(self._looks))]

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._sample, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self.over.set()
            thread.join()  # every query has a deadline

    def _sample(self) -> None:
        pause = self._interval
        try:
            while not self.over.is_set():
                with contextlib.suppress(*TOO_BUSY):
                    found = look(self._session, with_queue=True)
                    self._looks.append(found)
                    pause = max(self._interval, len(found.events) * _SECONDS_PER_SESSION)
                self.over.wait(pause)
        except psycopg.Error as error:
            self._failure = error
            self.over.set()
