"""A client that runs random transactions, and records what it sent and received."""

import contextlib
import itertools
import math
import random
import select
import time
from concurrent.futures import Executor
from typing import Any

import psycopg

from pgdrill.benchmark.checks.history import ConnectionLog, History, Message, Snapshot, Subscription

CHANNELS = [f"channel_{number}" for number in range(8)]
DELIVERY_TIMEOUT_SECONDS = 20

_BULK_NOTIFICATIONS = 40  # Each takes a page of the queue.
_SILENT_CHANNEL = "silent"
_SLOW_CLEAN_UP = ";".join(f"CREATE TEMP TABLE scratch_{number} (body text) ON COMMIT DROP" for number in range(8))
_ANYONE_WAITS = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
_message_numbers = itertools.count(1)


class Client:
    """A database session that can make its own commit fail, after its notifications have been queued."""

    def __init__(self, conninfo: str, database: str, name: str) -> None:
        self.name = name
        self.database = database
        self._conninfo = conninfo
        self.connection = self.connect()
        self._second_connection = self.connect()
        self._second_connection.execute(f"CREATE TABLE {name} AS SELECT generate_series(0, 1) AS id, 0 AS writes")

    def connect(self) -> psycopg.Connection[Any]:
        return psycopg.connect(self._conninfo, dbname=self.database, autocommit=True, prepare_threshold=None)

    def write(self) -> None:
        self.connection.execute(self._read_and_write(0))

    def make_commit_fail(self) -> None:
        """Give a serializable transaction a write skew, which the server notices only well into COMMIT."""
        self.write()
        self._second_connection.execute(f"BEGIN ISOLATION LEVEL SERIALIZABLE; {self._read_and_write(1)}; COMMIT")

    def commit(self) -> bool:
        try:
            self.connection.execute("COMMIT")
        except psycopg.errors.SerializationFailure:
            return False
        return True

    def close(self) -> None:
        self.connection.close()
        self._second_connection.close()

    def _read_and_write(self, row: int) -> str:
        return f"UPDATE {self.name} SET writes = (SELECT max(writes) + 1 FROM {self.name}) WHERE id = {row}"


class RandomClient:
    def __init__(self, client: Client, history: History, actions: list[str], seed: int, may_lag: bool) -> None:
        """`actions` are drawn at random, from: notify, bulk, write, listen, unlisten, unlisten_all, sleep.

        A listener that `may_lag` is not woken for other channels. If it adds one, it may get what it has not read yet.
        """
        self.client = client
        self._may_lag = may_lag
        self._history = history
        self._actions = actions
        self._random = random.Random(seed)
        self._idle_since = 0.0
        self._commits_checked = 0
        self._start_log()

    def run_transactions(self, idle_since: float, transactions: int) -> None:
        self._idle_since = idle_since
        if not self._actions:
            return
        for _ in range(transactions):
            if self._random.random() < 0.5:
                self.wait_for_due_messages()  # A message that an UNLISTEN overtakes cannot be counted as lost.
            if not self._log.missed:
                self._run_transaction()

    def listen(self, channels: list[str]) -> None:
        self.client.connection.execute("".join(f"LISTEN {channel};" for channel in channels))
        self._set_channels(set(channels))

    def race_listen(self, notifier: Client, threads: Executor) -> None:
        """On an idle server, commit a LISTEN, and have `notifier` notify as soon as that commit releases its locks.

        The notification is due, because its sender could see the LISTEN's transaction committed. But that transaction
        is still deleting the files of its tables, and PostgreSQL finishes a LISTEN only after that.
        """
        self._idle_since, channel, number = time.monotonic(), self._random.choice(CHANNELS), next(_message_numbers)
        execute = self.client.connection.execute
        execute("UNLISTEN *")
        self._set_channels(set())
        if self._random.random() < 0.5:  # A session's first LISTEN takes another path than its later ones.
            self.listen([_SILENT_CHANNEL])
        execute(f"BEGIN; SELECT pg_advisory_xact_lock(1); {_SLOW_CLEAN_UP}; LISTEN {channel}")
        self._set_channels({*self._listening, channel})
        started = time.monotonic()
        query = "SELECT pg_advisory_xact_lock(1), pg_notify(%s, %s), pg_current_xact_id()::text"
        notifying = threads.submit(notifier.connection.execute, query, [channel, str(number)])
        while not (notifying.done() or execute(_ANYONE_WAITS).rowcount):
            time.sleep(0.001)
        execute("COMMIT")
        [(_, _, xid)] = notifying.result().fetchall()
        self._history.committed.append(Message(number, notifier.database, channel, int(xid), started, time.monotonic()))
        [(snapshot,)] = notifier.connection.execute("SELECT pg_current_snapshot()::text").fetchall()
        self._history.snapshots.append(Snapshot.parse(snapshot))
        self.wait_for_due_messages()

    def wait_for_due_messages(self) -> None:
        """Wait for the messages committed on this client's channels. Send no query: it would hide a lost wake-up."""
        new_messages = self._history.committed[self._commits_checked :]
        self._commits_checked += len(new_messages)
        due = [
            message
            for message in new_messages
            if message.database == self.client.database
            and message.channel in self._listening
            and self._listening[message.channel].certain_from < message.commit_sent
        ]
        pgconn = self.client.connection.pgconn
        poller = select.poll()
        poller.register(pgconn.socket, select.POLLIN)
        deadline = time.monotonic() + DELIVERY_TIMEOUT_SECONDS
        while True:
            pgconn.consume_input()
            while notification := pgconn.notifies():
                self._record_receipt(notification.relname.decode(), notification.extra.decode())
            due = [message for message in due if message.number not in self._numbers_received]
            if not due or not poller.poll(max(deadline - time.monotonic(), 0) * 1000):
                break
        self._log.missed += due

    def _run_transaction(self) -> None:
        ending = self._random.choices(["commit", "rollback", "fail", "disconnect"], [32, 4, 3, 1])[0]
        execute = self.client.connection.execute
        execute("BEGIN ISOLATION LEVEL SERIALIZABLE" if ending == "fail" else "BEGIN")
        snapshot, xid = next(execute("SELECT pg_current_snapshot()::text, pg_current_xact_id()::text"))
        self._history.snapshots.append(Snapshot.parse(snapshot))
        channels, sent = self._run_statements(set(self._listening), depth=0)
        if ending == "disconnect":
            self.client.connection.close()
            self.client.connection = self.client.connect()
            self._start_log()
            return
        if ending == "rollback":
            execute("ROLLBACK")
            return
        if ending == "fail":
            self.client.make_commit_fail()
        started = time.monotonic()
        if self.client.commit():
            done, database = time.monotonic(), self.client.database
            messages = [Message(number, database, channel, int(xid), started, done) for channel, number in sent]
            self._history.committed.extend(messages)
            self._set_channels(channels)

    def _run_statements(self, channels: set[str], depth: int) -> tuple[set[str], list[tuple[str, int]]]:
        """Run one to three actions. Return the channels listened to and the messages sent, should they commit."""
        execute = self.client.connection.execute
        sent: list[tuple[str, int]] = []
        for _ in range(self._random.randint(1, 3)):
            channel = self._random.choice(CHANNELS)
            action = "savepoint" if depth < 2 and self._random.random() < 0.15 else self._random.choice(self._actions)
            match action:
                case "savepoint":
                    execute(f"SAVEPOINT level_{depth}")
                    inner_channels, inner_sent = self._run_statements(channels, depth + 1)
                    if self._random.random() < 0.5:
                        execute(f"ROLLBACK TO level_{depth}")
                    else:
                        channels, sent = inner_channels, sent + inner_sent
                    execute(f"RELEASE level_{depth}")
                case "notify":
                    number = next(_message_numbers)
                    sent.append((channel, number))
                    padding = " " * self._random.choice([0, 0, 200, 5000])  # so that pages fill and get truncated
                    execute(f"NOTIFY {channel}, '{number}{padding}'")
                case "bulk":  # This takes long to queue, so other commits get in between its pages.
                    numbers = list(itertools.islice(_message_numbers, _BULK_NOTIFICATIONS))
                    sent += [(channel, number) for number in numbers]
                    execute("SELECT pg_notify(%s, rpad(n::text, 5000)) FROM unnest(%s::int[]) n", [channel, numbers])
                case "write":
                    self.client.write()  # A commit that wrote waits for the disk, so others can overtake it.
                case "listen":
                    execute(f"LISTEN {channel}")
                    channels = channels | {channel}
                case "unlisten":
                    execute(f"UNLISTEN {channel}")
                    channels = channels - {channel}
                case "unlisten_all":
                    execute("UNLISTEN *")
                    channels = set()
                case "sleep":
                    time.sleep(0.005)
        return channels, sent

    def _set_channels(self, channels: set[str]) -> None:
        now = time.monotonic()
        if not self._listening:
            self._listening_since = self._idle_since
        stale_from = self._listening_since if self._may_lag else math.inf
        for channel in self._listening.keys() - channels:
            self._listening.pop(channel).possible_until = now
        for channel in channels - self._listening.keys():
            self._listening[channel] = Subscription(channel, self._idle_since, now, stale_from=stale_from)
            self._log.subscriptions.append(self._listening[channel])

    def _start_log(self) -> None:
        self._listening: dict[str, Subscription] = {}
        self._numbers_received: set[int] = set()
        self._log = ConnectionLog(self.client.name, self.client.database)
        self._history.logs.append(self._log)
        self.client.connection.add_notify_handler(lambda notify: self._record_receipt(notify.channel, notify.payload))

    def _record_receipt(self, channel: str, payload: str) -> None:
        number = 0  # No message has this number, so a garbled payload counts as unwanted.
        with contextlib.suppress(ValueError):
            number = int(payload)
        self._log.received.append((channel, number))
        self._numbers_received.add(number)
