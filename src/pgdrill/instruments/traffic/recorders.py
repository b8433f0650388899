"""Probes that stay attached from one window to the next, since starting bpftrace costs more than they do."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import get_args

from pgdrill.capture.bpftrace import ProbeRecorder
from pgdrill.capture.probe_output import Maps, check_maps, read_maps, restore_bytes
from pgdrill.capture.recorder import ClosedWindow, Recorded, Setup
from pgdrill.capture.tracer import Died
from pgdrill.instruments.traffic.readings import ChannelCount, Deliveries, FailedCalls, FailureCause, Traffic
from pgdrill.postgres.servers.names import NameMasker
from pgdrill.runs.schema import Notice, Role
from pgdrill.system.process import wait_until

_OTHER_CHANNELS = "(other channels)"
_MAX_CHANNELS, _MAX_CHANNELS_PER_LISTENER = 200, 8
_REPORT_SECONDS = 30
_USUAL_WINDOW_SECONDS, _USUAL_ROUND_SECONDS = 5, 60
_END = b'\n{"type": "printf", "data": "End of window.'  # at a line's start, where no channel's name can put it
_REPEATS = Notice(
    "repeated-notifies",
    "Some transactions call NOTIFY several times. Figures are per call, and PostgreSQL sends fewer notifications than "
    "that if a transaction repeats a channel and payload.",
)


class StandingProbe(ProbeRecorder):
    """Its probe prints and clears its maps at the end of each window, so `read` may be called after every one."""

    keys_per_process = 4
    max_events_a_second = 1000  # on average over a round, at about 3 us each. With more, it is detached early.
    total_map: str  # the scalar that counts the probe's events
    role_maps: tuple[tuple[str, Role], ...]  # maps whose keys begin with a pid, and the role that each shows

    def __init__(self, setup: Setup, to_sql_pid: Callable[[int], int], mask: NameMasker) -> None:
        super().__init__(setup)
        self._to_sql_pid, self._mask = to_sql_pid, mask
        self._bytes_read = self._events = 0
        self._seconds = 0.0  # of its windows so far
        self.is_expensive = False  # whether another window would take it past its share of events
        self.roles: dict[int, Role] = {}  # of the last window, by the host's pids

    def event_count(self, maps: Maps) -> int:
        return maps.scalar(self.total_map)

    def read(self, window: ClosedWindow) -> Recorded:
        assert window.load
        if not wait_until(lambda: _END in self._new_output(), _REPORT_SECONDS, 0.02):
            raise Died(f"{self._tracer.name} wrote nothing within {_REPORT_SECONDS} s; is the disk full?")
        output = self._new_output().partition(_END)[0]
        self._bytes_read += len(output) + len(_END)
        maps = read_maps(restore_bytes(output).decode(errors="surrogateescape"))
        self._note_cost(self.event_count(maps), window.load.seconds)
        self.roles = {int(key.partition(",")[0]): role for name, role in self.role_maps for key in maps.entries(name)}
        yield from check_maps(maps, self._path.name, self._keys, {})
        yield from self.interpret(maps, window)

    def _note_cost(self, events: int, seconds: float) -> None:
        self._events, self._seconds = self._events + events, self._seconds + seconds
        next_events = events / seconds * _USUAL_WINDOW_SECONDS if seconds else 0
        allowed = self.max_events_a_second * max(_USUAL_ROUND_SECONDS, self._seconds + _USUAL_WINDOW_SECONDS)
        self.is_expensive = self._events + next_events > allowed

    def _new_output(self) -> bytes:
        self.check()
        with self._tracer.output.open("rb") as output:
            output.seek(self._bytes_read)
            return output.read()

    def _by_pid_and_channel(self, maps: Maps, map_name: str) -> Counter[tuple[int, str]]:
        """Count by SQL's pid and the channel's name. The map's keys are the host's pid and the channel's number."""
        channels, entries = _channel_names(maps), maps.counts(map_name)
        totals, counts = Counter[str](), Counter[tuple[int, str]]()
        for (_, number), count in entries.items():
            if number in channels:
                totals[channels[number]] += count
        kept = {channel for channel, _ in totals.most_common(_MAX_CHANNELS)}
        names = {number: self._mask(channel) for number, channel in channels.items() if channel in kept}
        for (pid, number), count in entries.items():
            counts[self._to_sql_pid(pid), names.get(number, _OTHER_CHANNELS)] += count
        return counts


class NotifyProbe(StandingProbe):
    tags = ("notifications",)
    probe = "notifies.bt"
    max_events_a_second = 2000
    total_map = "@all_notifies"
    role_maps = (("@notifies", "notifier"), ("@listens", "listener"))
    notifies = 0  # the calls of NOTIFY in the last window
    has_repeats = False  # whether a transaction in that window called NOTIFY more than once

    def event_count(self, maps: Maps) -> int:
        calls = sum(sum(maps.entries(name).values()) for name in ("@listens", "@relistens", "@cleared"))
        return maps.scalar(self.total_map) + maps.scalar("@all_writes") + maps.scalar("@all_messages") + calls

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        def by_pid(map_name: str, merge: Callable[[list[int]], int] = sum) -> dict[int, int]:
            groups = defaultdict(list)
            for (pid,), count in maps.counts(map_name).items():
                groups[self._to_sql_pid(pid)].append(count)
            return {pid: merge(counts) for pid, counts in groups.items()}

        sent, largest = self._by_pid_and_channel(maps, "@sent_on"), by_pid("@largest", max)
        kept, total_bytes, channels = {channel for _, channel in sent}, maps.counts("@bytes_on"), _channel_names(maps)
        mean_bytes = {
            self._mask(channels[number]): total_bytes.get((number,), 0) / count
            for (number,), count in maps.counts("@sized_on").items()
            if number in channels
        }
        names = {number: self._mask(channel) for number, channel in channels.items()}
        failed = [
            FailedCalls(
                self._to_sql_pid(pid), names.get(number, _OTHER_CHANNELS), get_args(FailureCause)[cause - 1], count
            )
            for (pid, cause, number), count in Counter(maps.counts("@failed_on")).most_common(_MAX_CHANNELS)
        ]
        self.notifies, self.has_repeats = maps.scalar(self.total_map), max(largest.values(), default=0) > 1
        yield Traffic(
            sent=[ChannelCount(pid, channel, count) for (pid, channel), count in sent.items()],
            payload_bytes={channel: size for channel, size in mean_bytes.items() if channel in kept},
            commits=by_pid("@commits"),
            largest=largest,
            listens=by_pid("@listens"),
            relistens=by_pid("@relistens"),
            cleared=list(by_pid("@cleared")),
            failed=failed,
            rolled_back=by_pid("@rolled_back"),
        )
        if self.has_repeats:
            yield _REPEATS


class DeliveryProbe(StandingProbe):
    tags = ("deliveries",)
    probe = "deliveries.bt"
    total_map = "@all_deliveries"
    role_maps = (("@delivered_on", "listener"),)

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        by_channel, by_listener = Counter[str](), Counter[int]()
        channels: defaultdict[int, Counter[str]] = defaultdict(Counter)
        for (pid, channel), count in self._by_pid_and_channel(maps, "@delivered_on").items():
            by_channel[channel] += count
            by_listener[pid] += count
            channels[pid][channel] = count
        busiest = {pid: list(dict(counts.most_common(_MAX_CHANNELS_PER_LISTENER))) for pid, counts in channels.items()}
        return [Deliveries(by_channel=dict(by_channel), by_listener=dict(by_listener), channels=busiest)]


class ListenerProbe(StandingProbe):
    """Finds the listeners of a server whose own list of them cannot be read."""

    tags = ("listeners",)
    probe = "sessions.bt"
    keys_per_process = 2
    total_map = "@all_wakeups"
    role_maps = (("@listeners", "listener"),)

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        return []


def _channel_names(maps: Maps) -> dict[int, str]:
    """Return the channels' names by number. A byte that is not UTF-8 is spelled out."""
    names = {int(number): str(name).encode(errors="surrogateescape") for number, name in maps.entries("@names").items()}
    return {number: name.decode(errors="backslashreplace") for number, name in names.items()}
