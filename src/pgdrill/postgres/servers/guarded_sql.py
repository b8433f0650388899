"""Queries that can neither write nor hang."""

import contextlib
import os
import socket
import threading
from collections.abc import Iterator
from typing import Any, Self

import psycopg
from psycopg.abc import Params

Session = psycopg.Connection[Any]

# These errors cost one sample and do not end the run, because a server that answers late is worth watching.
TIMEOUT_ERRORS = (psycopg.errors.QueryCanceled, psycopg.errors.LockNotAvailable)
_ANSWER_SECONDS = 8
_GUARD = (
    "SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = '5s'; SET LOCAL lock_timeout = '2s'; "
    "SET LOCAL search_path = pg_catalog, pg_temp; "
)


class GuardedCursor(psycopg.ClientCursor[Any]):
    """Sends the guard and the query as one transaction. Behind a pooler, a session's SET would reach other clients."""

    def execute(self, query: Any, params: Params | None = None, **_: Any) -> Self:
        with _deadline(self.connection):
            super().execute(_GUARD + self.mogrify(query, params))
        while self.nextset():
            pass
        return self


def own_socket(session: Session) -> socket.socket:
    """Return a second handle on the session's socket, for the caller to close."""
    return socket.socket(fileno=os.dup(session.fileno()))


@contextlib.contextmanager
def _deadline(session: Session) -> Iterator[None]:
    """Hang up on a server that is frozen or cut off, where statement_timeout cannot help."""
    late = threading.Event()

    def hang_up() -> None:
        late.set()
        with contextlib.suppress(OSError):
            handle.shutdown(socket.SHUT_RDWR)

    with own_socket(session) as handle:
        timer = threading.Timer(_ANSWER_SECONDS, hang_up)
        timer.daemon = True
        timer.start()
        try:
            yield
        except psycopg.OperationalError:
            if late.is_set():
                raise psycopg.OperationalError(f"no answer within {_ANSWER_SECONDS} s") from None
            raise
        finally:
            timer.cancel()
