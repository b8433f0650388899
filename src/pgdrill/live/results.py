"""The results that only a live server has. Their fields are the keys of the JSON."""

from typing import ClassVar

from msgspec import Struct, field

from pgdrill.instruments.result import Result, Severity
from pgdrill.live.activity.traffic import Channel, Listener


class Answer(Struct, kw_only=True):
    """Whether NOTIFY is a live server's problem."""

    severity: Severity  # of its worst finding
    text: str
    checked: list[str]  # where nothing is wrong
    instead: list[str]  # what sessions wait for then
    blind: str | None = None  # why it cannot vouch for the server, whatever it found


class LiveResult(Result, kw_only=True):
    shows_rates: ClassVar[bool] = True
    channels: list[Channel] = field(default_factory=list)
    listeners: list[Listener] = field(default_factory=list)

    @property
    def harmful_findings(self) -> list[str]:
        """The ids of the findings that are warnings or worse, with the worst first."""
        return [finding.id for finding in self.findings if finding.severity != "info"]
