"""Probes that stay attached from one window to the next, since starting bpftrace costs more than they do."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import ClassVar

from pgdrill.capture.bpftrace import ProbeCollector
from pgdrill.capture.probe_output import Maps, check_maps, read_maps, restore_bytes
from pgdrill.capture.tracer import Died
from pgdrill.postgres.servers.names import NameMasker
from pgdrill.runs.schema import ChannelCount, Deliveries, Notice, Traffic
from pgdrill.system.process import wait_until

OTHER_CHANNELS = "(other channels)"

_REPORT_SECONDS = 30
_END = b'\n{"type": "printf", "data": "End of window.'  # at a line's start, where no channel's name can put it
_MOST_CHANNELS, _MOST_EACH = 200, 8

ToSql = Callable[[int], int]


class Tap(ProbeCollector):
    keys_per_process = 4
    affordable: ClassVar[int]
    """Events a second, of about 2 us each. With more it is attached only for part of each round."""
    _taken = 0

    def events(self, maps: Maps) -> int:
        raise NotImplementedError

    def take(self) -> tuple[Maps, list[Notice]]:
        """What the window that has just closed held."""

        def news() -> bytes:
            self.check()
            with self._tracer.output.open("rb") as output:
                output.seek(self._taken)
                return output.read()

        if not wait_until(lambda: _END in news(), _REPORT_SECONDS, 0.02):
            raise Died(f"{self._tracer.name} wrote nothing within {_REPORT_SECONDS} s; is the disk full?")
        text = news().partition(_END)[0]
        self._taken += len(text) + len(_END)
        maps = read_maps(restore_bytes(text).decode(errors="surrogateescape"))
        return maps, check_maps(maps, self._path.name, self._keys, {})


class NotifyTap(Tap):
    tags = ("notifications",)
    probe = "notifies.bt"
    affordable = 20_000

    def events(self, maps: Maps) -> int:
        calls = sum(sum(maps.entries(name).values()) for name in ("@listens", "@relistens", "@cleared"))
        return maps.scalar("@all_notifies") + maps.scalar("@all_writes") + calls


class DeliveryTap(Tap):
    tags = ("deliveries",)
    probe = "deliveries.bt"
    affordable = 4000

    def events(self, maps: Maps) -> int:
        return maps.scalar("@all_deliveries")


class ListenerTap(Tap):
    """For a server whose own list of listeners cannot be read."""

    tags = ("listeners",)
    probe = "sessions.bt"
    keys_per_process = 2
    affordable = 4000

    def events(self, maps: Maps) -> int:
        return maps.scalar("@all_wakeups")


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
