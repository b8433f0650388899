"""A client that runs random transactions, and writes down what it did and heard."""

import contextlib
import itertools
import random
import select
import time
from typing import Any

import psycopg

from pgdrill.benchmark.checks.history import Hearing, History, Message, Snapshot, Subscription

CHANNELS = [f"channel_{number}" for number in range(8)]
PATIENCE_SECONDS = 20

_BULK = 40  # notifications, of a queue page each
_numbers = itertools.count(1)


class Client:
    """A database session that can make its own commit fail, after its notifications have been queued."""

    def __init__(self, conninfo: str, database: str, name: str) -> None:
        self.name = name
        self.database = database
        self._conninfo = conninfo
        self.connection = self.connect()
        self._rival = self.connect()
        self._rival.execute(f"CREATE TABLE {name} AS SELECT generate_series(0, 1) AS id, 0 AS writes")

    def connect(self) -> psycopg.Connection[Any]:
        return psycopg.connect(self._conninfo, dbname=self.database, autocommit=True, prepare_threshold=None)

    def write(self) -> None:
        self.connection.execute(self._read_and_write(0))

    def doom(self) -> None:
        """Give a serializable transaction a write skew, which the server notices only well into COMMIT."""
        self.write()
        self._rival.execute(f"BEGIN ISOLATION LEVEL SERIALIZABLE; {self._read_and_write(1)}; COMMIT")

    def commit(self) -> bool:
        try:
            self.connection.execute("COMMIT")
        except psycopg.errors.SerializationFailure:
            return False
        return True

    def close(self) -> None:
        self.connection.close()
        self._rival.close()

    def _read_and_write(self, row: int) -> str:
        return f"UPDATE {self.name} SET writes = (SELECT max(writes) + 1 FROM {self.name}) WHERE id = {row}"


class Actor:
    def __init__(self, client: Client, history: History, menu: list[str], seed: int) -> None:
        """`menu` has the statements to draw from: notify, bulk, write, listen, unlisten, unlisten_all, dawdle."""
        self.client = client
        self._history = history
        self._menu = menu
        self._random = random.Random(seed)
        self._quiet_since = 0.0
        self._checked = 0
        self._start_hearing()

    def play(self, quiet_since: float, transactions: int) -> None:
        self._quiet_since = quiet_since
        for _ in range(transactions if self._menu else 0):
            if self._random.random() < 0.5:
                self.await_owed()  # what an UNLISTEN overtakes is excused, so mostly collect it first
            if not self._hearing.missed:
                self._transaction()

    def listen(self, channels: list[str]) -> None:
        self.client.connection.execute("".join(f"LISTEN {channel};" for channel in channels))
        self._now_listening(set(channels))

    def await_owed(self) -> None:
        """Wait for what has been committed on its channels. It sends nothing, which would hide a lost wake-up."""
        news = self._history.committed[self._checked :]
        self._checked += len(news)
        owed = [
            message
            for message in news
            if message.database == self.client.database
            and message.channel in self._listening
            and self._listening[message.channel].certain_from < message.commit_sent
        ]
        wire = self.client.connection.pgconn
        socket = select.poll()
        socket.register(wire.socket, select.POLLIN)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            wire.consume_input()
            while notice := wire.notifies():
                self._hear(notice.relname.decode(), notice.extra.decode())
            owed = [message for message in owed if message.number not in self._numbers_heard]
            if not owed or not socket.poll(max(deadline - time.monotonic(), 0) * 1000):
                break
        self._hearing.missed += owed

    def _transaction(self) -> None:
        ending = self._random.choices(["commit", "rollback", "fail", "disconnect"], [32, 4, 3, 1])[0]
        run = self.client.connection.execute
        run("BEGIN ISOLATION LEVEL SERIALIZABLE" if ending == "fail" else "BEGIN")
        snapshot, xid = next(run("SELECT pg_current_snapshot()::text, pg_current_xact_id()::text"))
        self._history.snapshots.append(Snapshot.parse(snapshot))
        channels, sent = self._statements(set(self._listening), depth=0)
        if ending == "disconnect":
            self.client.connection.close()
            self.client.connection = self.client.connect()
            self._start_hearing()
            return
        if ending == "rollback":
            run("ROLLBACK")
            return
        if ending == "fail":
            self.client.doom()
        started = time.monotonic()
        if self.client.commit():
            done = time.monotonic()
            database = self.client.database
            self._history.committed.extend([Message(n, database, on, int(xid), started, done) for on, n in sent])
            self._now_listening(channels)

    def _statements(self, channels: set[str], depth: int) -> tuple[set[str], list[tuple[str, int]]]:
        """Run a few. Returns the channels and the notifications that stand if they commit."""
        run = self.client.connection.execute
        sent: list[tuple[str, int]] = []
        for _ in range(self._random.randint(1, 3)):
            channel = self._random.choice(CHANNELS)
            match "savepoint" if depth < 2 and self._random.random() < 0.15 else self._random.choice(self._menu):
                case "savepoint":
                    run(f"SAVEPOINT level_{depth}")
                    inner_channels, inner_sent = self._statements(channels, depth + 1)
                    if self._random.random() < 0.5:
                        run(f"ROLLBACK TO level_{depth}")
                    else:
                        channels, sent = inner_channels, sent + inner_sent
                    run(f"RELEASE level_{depth}")
                case "notify":
                    sent.append((channel, next(_numbers)))
                    padding = " " * self._random.choice([0, 0, 200, 5000])  # so that pages fill and get truncated
                    run(f"NOTIFY {channel}, '{sent[-1][1]}{padding}'")
                case "bulk":  # it takes long to queue, so other commits get in between its pages
                    numbers = list(itertools.islice(_numbers, _BULK))
                    sent += [(channel, number) for number in numbers]
                    run("SELECT pg_notify(%s, rpad(n::text, 5000)) FROM unnest(%s::int[]) n", [channel, numbers])
                case "write":
                    self.client.write()  # such a commit waits for the disk, and others can overtake it
                case "listen":
                    run(f"LISTEN {channel}")
                    channels = channels | {channel}
                case "unlisten":
                    run(f"UNLISTEN {channel}")
                    channels = channels - {channel}
                case "unlisten_all":
                    run("UNLISTEN *")
                    channels = set()
                case "dawdle":
                    time.sleep(0.005)
        return channels, sent

    def _now_listening(self, channels: set[str]) -> None:
        now = time.monotonic()
        for channel in self._listening.keys() - channels:
            self._listening.pop(channel).possible_until = now
        for channel in channels - self._listening.keys():
            self._listening[channel] = Subscription(channel, self._quiet_since, now)
            self._hearing.subscriptions.append(self._listening[channel])

    def _start_hearing(self) -> None:
        self._listening: dict[str, Subscription] = {}
        self._numbers_heard: set[int] = set()
        self._hearing = Hearing(self.client.name, self.client.database)
        self._history.hearings.append(self._hearing)
        self.client.connection.add_notify_handler(lambda notice: self._hear(notice.channel, notice.payload))

    def _hear(self, channel: str, payload: str) -> None:
        number = 0  # which was never sent
        with contextlib.suppress(ValueError):
            number = int(payload)
        self._hearing.heard.append((channel, number))
        self._numbers_heard.add(number)
