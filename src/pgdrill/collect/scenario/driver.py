"""Put one slice of load on a session's server, wait for it to settle, and account for it."""

import re
import time
from collections import Counter
from dataclasses import dataclass, field

import psutil

from pgdrill.collect.scenario import census as tracing
from pgdrill.collect.scenario.census import Census
from pgdrill.collect.scenario.ordering import check_order, commit_times
from pgdrill.collect.scenario.outcome import NothingDone, Outcome
from pgdrill.collect.scenario.session import Session
from pgdrill.collect.target import MONITOR_NAME, Roles, reaped_page_faults
from pgdrill.runs.schema import Delivery, Load, Role
from pgdrill.system.process import wait_until

_NEW_SESSION = re.compile(rf"^(\d+) \S* LOG:  connection authorized: (?!.*application_name={MONITOR_NAME})", re.M)
_WARM_UP_SECONDS = 0.2
_SHORT_SLICE_SECONDS = 0.1
_CROWD = 32  # clients
_CROWDED_SLICE_SECONDS = 2
_FEWEST_IN_SLICE = 5
_CENSUS_TRANSACTIONS = 200
_CENSUS_SECONDS = 1
_PATIENCE_SECONDS = 5  # without a receipt, before the missing ones count as lost
_QUIET_SECONDS = 0.2  # without a receipt, when nobody knows how many are due


@dataclass
class Pace:
    """What is known of one cell's load. It outlives the servers."""

    tps: float
    clients: int
    connect_seconds: float = 0
    census: Census | None = None


@dataclass
class Driver:
    session: Session
    pace: Pace
    roles: Roles = field(default_factory=dict)
    """Of the processes in the last slice."""
    transcript: list[str] = field(default_factory=list)
    load_seconds: float = 0

    @classmethod
    def warmed_up(cls, session: Session, pace: Pace | None) -> "Driver":
        """Warm the server up. Without a `pace`, the cell is new, and warming up is learning about it."""
        driver = cls(session, pace or Pace(tps=1, clients=1))
        if pace is None:
            driver._slice(("-t", 1), 1)
            driver._take_census()
        driver.run(_WARM_UP_SECONDS)
        driver.transcript.clear()
        return driver

    @property
    def slice_seconds(self) -> float:
        """The shortest slice that can be measured.

        One client can stop after a count of transactions. Several would stop at different times and leave the
        server ever less loaded, so they need pgbench's -T, which takes whole seconds.
        """
        drain = self.session.listeners.drain_seconds
        if self.pace.clients > 1 or drain:
            return max(1, round(3 * drain), round(_FEWEST_IN_SLICE * self.pace.clients / self.pace.tps))
        return max(_SHORT_SLICE_SECONDS, _FEWEST_IN_SLICE / self.pace.tps)

    @property
    def faithful_seconds(self) -> float:
        """The shortest slice that is not mostly edges: many new backends take a while to get going, and to leave."""
        return max(self.slice_seconds, _CROWDED_SLICE_SECONDS if self.pace.clients >= _CROWD else 0)

    def connect_only(self) -> Load:
        """One transaction for each client, which is nearly all connecting and leaving."""
        tps = self.pace.tps
        load = self._slice(("-t", 1), 1)
        self.pace.tps = tps
        return load

    def run(self, seconds: float, *, check: bool = False) -> Load:
        """About `seconds` of load. `check` adds the check of commit order, which queries the server afterwards."""
        if seconds >= 1:
            limit = round(seconds + self.pace.connect_seconds)  # pgbench starts its timer before it connects
            try:
                return self._slice(("-T", limit), limit, check=check)
            except NothingDone:
                return self._slice(("-T", limit + _PATIENCE_SECONDS), limit + _PATIENCE_SECONDS, check=check)
        return self._slice(("-t", max(1, round(seconds * self.pace.tps / self.pace.clients))), seconds, check=check)

    def _take_census(self) -> None:
        session, clients = self.session, self.pace.clients
        each = max(3, round(min(_CENSUS_TRANSACTIONS, _CENSUS_SECONDS * self.pace.tps) / clients))
        offset = session.cluster.log_size()
        load = self._slice(("-t", each), each * clients / self.pace.tps, tracing.OPTIONS)
        assert load.delivery
        commits = tracing.read_commits(session.cluster.log_since(offset))
        listening = Counter(listener.channel for listener in session.listeners.all)
        received = load.delivery.received - (2 * each if load.round_trips else 0)
        self.pace.census = tracing.take_census(commits, clients, each, listening, received)

    def _slice(self, limit: tuple[str, int], seconds: float, options: str = "", *, check: bool = False) -> Load:
        session = self.session
        assert session.call
        listeners, cluster = session.listeners, session.cluster
        with session.blaming_the_server():
            offset, counts, before = cluster.log_size(), listeners.counts(), listeners.tally()
            command_cpu, server_cpu = session.shell.commands_cpu_seconds(), cluster.target.cpu_seconds()
            faults = reaped_page_faults(cluster.process.pid)
            started = time.monotonic()
            outcome = session.run_command(limit, seconds, options)
            at_end = listeners.tally()
            elapsed = time.monotonic() - started

            census = self.pace.census
            due = census.expected(outcome.transactions) if census else None
            drain_seconds = self._drain(at_end.received, None if due is None else before.received + due)
            notifiers = [int(pid) for pid in _NEW_SESSION.findall(cluster.log_since(offset))]
            cpu_now = self._settle(notifiers)
            faults = reaped_page_faults(cluster.process.pid) - faults
            counts = [after - earlier for after, earlier in zip(listeners.counts(), counts, strict=True)]
            command_cpu = session.shell.commands_cpu_seconds() - command_cpu

            if census and not census.notifications and any(counts):
                census = self.pace.census = None  # it notifies too rarely for the census to have seen it
            delivery = self._delivery(outcome, counts, at_end.received - before.received, drain_seconds, check)

        roles: dict[int, Role] = dict.fromkeys(notifiers, "notifier")
        self.roles = roles | {listener.pid: "listener" for listener in listeners.all}
        self.pace.tps, self.pace.clients = outcome.tps, outcome.clients
        self.pace.connect_seconds = outcome.connect_seconds
        self.transcript.append(outcome.summary)
        self.load_seconds += outcome.seconds
        return Load(
            seconds=outcome.seconds,
            transactions=outcome.transactions,
            failed_transactions=outcome.failed,
            notifications=census.sent(outcome.transactions, sum(counts)) if census else None,
            estimated=bool(census and not census.constant),
            clients=outcome.clients,
            listeners=len(listeners.all),
            drain_interval=listeners.drain_seconds,
            latency_ms=outcome.latency_ms,
            round_trips=outcome.round_trips,
            delivery=delivery,
            cpu_seconds=None if cpu_now is None or server_cpu is None else cpu_now - server_cpu,
            client_busy=max(at_end.cpu_seconds - before.cpu_seconds, command_cpu / session.call.threads) / elapsed,
            page_faults=faults,
        )

    def _drain(self, received: int, goal: int | None) -> float:
        """Wait until listeners have everything. Returns how long the last receipt took to come."""
        listeners = self.session.listeners
        patience = listeners.drain_seconds + (_QUIET_SECONDS if goal is None else _PATIENCE_SECONDS)
        started = last_receipt = time.monotonic()
        while listeners.all and (goal is None or received < goal) and time.monotonic() - last_receipt < patience:
            time.sleep(0.002)
            if (now := listeners.tally().received) > received:
                received, last_receipt = now, time.monotonic()
        return last_receipt - started

    def _settle(self, notifiers: list[int]) -> float | None:
        """Wait until the slice's sessions are gone and the server is quiet. Returns its CPU time then."""
        wait_until(lambda: not any(map(psutil.pid_exists, notifiers)), _PATIENCE_SECONDS, 0.001)
        target = self.session.cluster.target
        used = target.cpu_seconds()
        for _ in range(100):
            time.sleep(0.002)
            earlier, used = used, target.cpu_seconds()
            if used is None or earlier is None or used - earlier < 0.0002:
                break
        self.session.check()
        return used

    def _delivery(self, outcome: Outcome, counts: list[int], at_end: int, drain: float, check: bool) -> Delivery:
        census, listeners = self.pace.census, self.session.listeners
        due = census.expected(outcome.transactions) if census else None
        delivery = Delivery(
            expected=None if due is None else due + outcome.received,
            received=sum(counts) + outcome.received,
            received_at_end=at_end + outcome.received,
            drain_seconds=drain,
        )
        each = None
        if census and due is not None:
            if census.by_channel is not None:
                each = [census.by_channel.get(one.channel, 0) * outcome.transactions for one in listeners.all]
            excess = [got - owed for got, owed in zip(counts, each, strict=True)] if each else [sum(counts) - due]
            delivery.lost = -sum(number for number in excess if number < 0)
            delivery.duplicated = sum(number for number in excess if number > 0)

        if any(listener.recorded for listener in listeners.all):
            receipts = listeners.take_receipts()
            if check:
                owed = each and sum(count for count, one in zip(each, listeners.all, strict=True) if one.recorded)
                committed = commit_times(self.session.cluster.target, receipts)
                delivery.ordering = check_order(receipts, committed, owed or None)
        return delivery
