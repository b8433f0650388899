"""Remember the listeners that have left and were not replaced, for longer than the windows that a watch judges."""

from collections.abc import Iterable, Sequence

from pgdrill.instruments.sessions.readings import SessionRecord

_MAX_REMEMBERED = 20
_REMEMBERED_SECONDS = 3600
_MIN_LISTENED_SECONDS = 3


class Departures:
    def __init__(self) -> None:
        self._records: list[SessionRecord] = []

    def missing(self, records: Sequence[SessionRecord], now: float) -> list[SessionRecord]:
        """Note a window's records. Return the listeners of earlier windows that have a channel with no listener now."""
        listened = {key for record in records if not record.listened_until for key in _channels(record)}
        pids = {record.who.pid for record in records}
        earlier = [
            record
            for record in self._records
            if now - (record.listened_until or 0) < _REMEMBERED_SECONDS
            and record.who.pid not in pids
            and not listened.issuperset(_channels(record))
        ]
        new = [
            SessionRecord(
                who=record.who,
                started=record.started,
                listening=True,
                listens_to=record.listens_to,
                ended=record.ended[-1:],
            )
            for record in records
            if record.listens_to and _listened_seconds(record) >= _MIN_LISTENED_SECONDS
        ]
        latest = {frozenset(_channels(record)): record for record in [*earlier, *new]}
        self._records = sorted(latest.values(), key=_listened_seconds, reverse=True)[:_MAX_REMEMBERED]
        return earlier


def _channels(record: SessionRecord) -> Iterable[tuple[str, str]]:
    return ((record.who.database, channel) for channel in record.listens_to)


def _listened_seconds(record: SessionRecord) -> float:
    return record.listened_until - max(record.began, default=record.started) if record.listened_until else 0
