"""Keep the probes that count notifications attached between windows, for as long as the server can afford them."""

import contextlib
from collections.abc import Iterator

from pgdrill.capture.group import RecorderGroup
from pgdrill.capture.recorder import Setup
from pgdrill.instruments.sessions.tracker import SessionTracker
from pgdrill.instruments.traffic.recorders import DeliveryProbe, ListenerProbe, NotifyProbe, StandingProbe
from pgdrill.postgres.servers.target import Target


class StandingProbes:
    def __init__(self, target: Target, tracker: SessionTracker) -> None:
        self.group = RecorderGroup()
        self._setup, self._tracker = Setup(target), tracker
        self._probes: dict[type[StandingProbe], StandingProbe] = {}  # the last of each kind, attached or not

    @property
    def attached(self) -> list[StandingProbe]:
        return [probe for probe in self._probes.values() if probe in self.group.recorders]

    @property
    def finds_listeners(self) -> bool:
        """Whether the probe for listeners works. It may be detached now for its cost."""
        probe = self._probes.get(ListenerProbe)
        return bool(probe and (probe in self.attached or probe.is_expensive))

    def attach_missing(self) -> None:
        """Call this between windows. A probe that has failed once is not tried again."""
        kinds: list[type[StandingProbe]] = [NotifyProbe, DeliveryProbe]
        if not self._tracker.knows_all_listeners:
            kinds.append(ListenerProbe)
        present = [type(probe) for probe in self.attached]
        missing = [kind for kind in kinds if kind not in present and kind.tags[0] not in self.group.not_measured]
        self._probes |= {kind: kind(self._setup, self._tracker.pids.to_sql_pid, self._tracker.name) for kind in missing}
        self.group.attach(self._probes[kind] for kind in missing)

    def detach_expensive_probes(self, *, keep_notify_count: bool = False) -> None:
        for probe in self.attached:
            if probe.is_expensive and not (keep_notify_count and isinstance(probe, NotifyProbe)):
                self.group.remove(probe)

    @contextlib.contextmanager
    def detached(self) -> Iterator[None]:
        for probe in self.attached:
            self.group.remove(probe)
        yield
        self.attach_missing()

    def close(self) -> None:
        """Detach all probes, and forget which ones failed."""
        self.group.close()
        self.group = RecorderGroup()
