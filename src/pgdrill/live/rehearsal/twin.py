"""A twin: the shape of a live server's load, in numbers alone, and the scenario that has this shape."""

import math
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, StrictUndefined

SCRIPT_NAME = "twin.sh"
MAX_STATEMENTS = 1000  # both of round trips and of lookups, for one commit
LOOKUP_US = 15.0  # roughly; trials correct it
_MIN_RATE_EACH = 5  # commits a second, for one writer at a fixed rate
_TEMPLATE = Path(__file__).with_name("twin.sh.j2")


@dataclass(frozen=True)
class Audience:
    """Who listens. The channels that have listeners are notified equally often."""

    channels: int = 0  # those that are both notified and listened to
    per_channel: int = 0  # the listeners of each
    heard_percent: int = 100  # of the notifications; the others go to a channel without listeners
    idle: int = 0  # listeners that wait on other channels
    elsewhere: int = 0  # listeners in other databases
    own_channels: int = 0  # on which each listener also waits
    applications: int = 0  # to which the listeners in the notifiers' database belong
    receiving_applications: int = 0  # that get each notification

    @property
    def in_database(self) -> int:
        return self.channels * self.per_channel + self.idle


@dataclass(frozen=True)
class Twin:
    major: int
    writers: int
    rate: float  # notifying commits a second
    is_saturated: bool  # whether that rate is about all that the server, or its twin, can do
    notifications: int  # for each commit
    payload_bytes: int
    row_bytes: int | None  # for each notification; None if the transactions write nothing
    audience: Audience
    settings: dict[str, str]
    flush_ms: float | None  # None if commits do not flush, or if a limit on the disk hides how long that takes
    flushes_per_second: int | None  # that such a limit allows
    round_trips: int  # of a writer, for each commit that notifies
    lookups: int  # of a row by its key. They stand for all the other work that a writer does for such a commit.
    uses_host_disk: bool = True  # whether `flush_ms` is left unused, because this host's disk is like the server's

    @property
    def params(self) -> dict[str, list[str]]:
        """The values for the script's parameters, on this host."""
        return {"flush": ["host"]} if self.flush_ms and self.uses_host_disk else {}

    def script(self) -> str:
        derived = {
            "spare": spare_round_trips(self.round_trips),
            "enough_writers": math.ceil(self.rate / _MIN_RATE_EACH),
        }
        templates = Environment(
            undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
        )
        return templates.from_string(_TEMPLATE.read_text(encoding="utf-8")).render(vars(self) | derived)


def spare_round_trips(round_trips: int) -> int:
    """Return how many are left for other statements than the one that notifies. Of three, two are BEGIN and COMMIT."""
    return round_trips - 3 if round_trips >= 3 else round_trips - 1
