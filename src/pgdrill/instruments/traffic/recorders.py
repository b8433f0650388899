"""Probes that stay attached from one window to the next, since starting bpftrace costs more than they do."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import ClassVar

from pgdrill.capture.bpftrace import ProbeRecorder
from pgdrill.capture.probe_output import Maps, check_maps, read_maps, restore_bytes
from pgdrill.capture.recorder import ClosedWindow, Recorded, Setup
from pgdrill.capture.tracer import Died
from pgdrill.instruments.traffic.readings import ChannelCount, Deliveries, Traffic
from pgdrill.postgres.servers.names import NameMasker
from pgdrill.runs.schema import Notice, Role
from pgdrill.system.process import wait_until

OTHER_CHANNELS = "(other channels)"

_REPORT_SECONDS = 30
_END = b'\n{"type": "printf", "data": "End of window.'  # at a line's start, where no channel's name can put it
_MOST_CHANNELS, _MOST_EACH = 200, 8

_REPEATS = Notice(
    "repeated-notifies",
    "Some transactions call NOTIFY several times. Figures are per call, and PostgreSQL sends fewer notifications than "
    "that if a transaction repeats a channel and payload.",
)
ToSql = Callable[[int], int]
"""Turns a pid as the host has it into the pid that SQL shows."""


class StandingProbe(ProbeRecorder):
    """Its probe prints and clears its maps at the end of each window, so `read` may be called after every one."""

    keys_per_process = 4
    max_events_a_second: ClassVar[int]
    """An event costs about 2 us. With more of them, the probe is attached only for part of each round."""

    def __init__(self, setup: Setup, to_sql: ToSql, mask: NameMasker) -> None:
        super().__init__(setup)
        self._to_sql, self._mask = to_sql, mask
        self._bytes_read = 0
        self.is_expensive = False
        self.roles: dict[int, Role] = {}  # Like `is_expensive`, this is of the last window. Its pids are the host's.

    def event_count(self, maps: Maps) -> int:
        raise NotImplementedError

    def read(self, window: ClosedWindow) -> Recorded:
        assert window.load
        if not wait_until(lambda: _END in self._new_output(), _REPORT_SECONDS, 0.02):
            raise Died(f"{self._tracer.name} wrote nothing within {_REPORT_SECONDS} s; is the disk full?")
        output = self._new_output().partition(_END)[0]
        self._bytes_read += len(output) + len(_END)
        maps = read_maps(restore_bytes(output).decode(errors="surrogateescape"))
        self.is_expensive = self.event_count(maps) > self.max_events_a_second * window.load.seconds
        yield from check_maps(maps, self._path.name, self._keys, {})
        yield from self.interpret(maps, window)

    def _new_output(self) -> bytes:
        self.check()
        with self._tracer.output.open("rb") as output:
            output.seek(self._bytes_read)
            return output.read()


class NotifyProbe(StandingProbe):
    tags = ("notifications",)
    probe = "notifies.bt"
    max_events_a_second = 20_000
    notifies = 0  # the calls of NOTIFY in the last window
    has_repeats = False  # whether a transaction in it called NOTIFY more than once

    def event_count(self, maps: Maps) -> int:
        calls = sum(sum(maps.entries(name).values()) for name in ("@listens", "@relistens", "@cleared"))
        return maps.scalar("@all_notifies") + maps.scalar("@all_writes") + calls

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        traffic = read_traffic(maps, self._to_sql, self._mask)
        self.roles = _roles_in(maps, "@notifies", "notifier") | _roles_in(maps, "@listens", "listener")
        self.notifies = maps.scalar("@all_notifies")
        self.has_repeats = max(traffic.largest.values(), default=0) > 1
        return [traffic, _REPEATS] if self.has_repeats else [traffic]


class DeliveryProbe(StandingProbe):
    tags = ("deliveries",)
    probe = "deliveries.bt"
    max_events_a_second = 4000

    def event_count(self, maps: Maps) -> int:
        return maps.scalar("@all_deliveries")

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        self.roles = _roles_in(maps, "@delivered_on", "listener")
        return [read_deliveries(maps, self._to_sql, self._mask)]


class ListenerProbe(StandingProbe):
    """Finds the listeners of a server whose own list of them cannot be read."""

    tags = ("listeners",)
    probe = "sessions.bt"
    keys_per_process = 2
    max_events_a_second = 4000

    def event_count(self, maps: Maps) -> int:
        return maps.scalar("@all_wakeups")

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        self.roles = _roles_in(maps, "@listeners", "listener")
        return []


def _roles_in(maps: Maps, map_name: str, role: Role) -> dict[int, Role]:
    """Give a role to each pid that begins a key of the map."""
    return {int(key.partition(",")[0]): role for key in maps.entries(map_name)}


def read_traffic(maps: Maps, to_sql: ToSql, name: NameMasker) -> Traffic:
    def by_pid(map_name: str, merge: Callable[[list[int]], int] = sum) -> dict[int, int]:
        found = defaultdict(list)
        for (pid,), count in maps.counts(map_name).items():
            found[to_sql(pid)].append(count)
        return {pid: merge(counts) for pid, counts in found.items()}

    sent: Counter[tuple[int, str]] = Counter()
    for pid, channel, count in _by_channel(maps, "@sent_on", name):
        sent[to_sql(pid), channel] += count
    kept, lengths, channels = {channel for _, channel in sent}, maps.counts("@bytes_on"), _channel_names(maps)
    sizes = {
        name(channels[number]): lengths.get((number,), 0) / count
        for (number,), count in maps.counts("@sized_on").items()
        if number in channels
    }
    return Traffic(
        sent=[ChannelCount(pid, channel, count) for (pid, channel), count in sent.items()],
        payload_bytes={channel: size for channel, size in sizes.items() if channel in kept},
        commits=by_pid("@commits"),
        largest=by_pid("@largest", max),
        listens=by_pid("@listens"),
        relistens=by_pid("@relistens"),
        cleared=list(by_pid("@cleared")),
    )


def read_deliveries(maps: Maps, to_sql: ToSql, name: NameMasker) -> Deliveries:
    by_channel: Counter[str] = Counter()
    by_listener: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for pid, channel, count in _by_channel(maps, "@delivered_on", name):
        by_channel[channel] += count
        by_listener[to_sql(pid)][channel] += count
    return Deliveries(
        by_channel=dict(by_channel),
        by_listener={pid: counts.total() for pid, counts in by_listener.items()},
        channels={
            pid: [channel for channel, _ in counts.most_common(_MOST_EACH)] for pid, counts in by_listener.items()
        },
    )


def _by_channel(maps: Maps, map_name: str, name: NameMasker) -> Iterator[tuple[int, str, int]]:
    """Yields a pid, a channel and a count. A map's keys are a pid and the channel's number."""
    channels = _channel_names(maps)
    entries = [(pid, channels.get(number), count) for (pid, number), count in maps.counts(map_name).items()]
    totals: Counter[str] = Counter()
    for _, channel, count in entries:
        if channel is not None:
            totals[channel] += count
    names: dict[str | None, str] = {channel: name(channel) for channel, _ in totals.most_common(_MOST_CHANNELS)}
    return ((pid, names.get(channel, OTHER_CHANNELS), count) for pid, channel, count in entries)


def _channel_names(maps: Maps) -> dict[int, str]:
    """By number. A byte that is not UTF-8 is spelled out."""
    return {
        int(number): str(channel).encode(errors="surrogateescape").decode(errors="backslashreplace")
        for number, channel in maps.entries("@names").items()
    }
