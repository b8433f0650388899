"""An incident's own time. Only that is judged and averaged; the minute before it had another load."""

import itertools
from dataclasses import dataclass, replace

from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.incident.cut import windows_since
from pgdrill.live.incident.onset import find_onset
from pgdrill.live.incident.trigger import Trigger, find_trigger, harm_in
from pgdrill.live.recent import HISTORY_PASS, RECENT_SECONDS, last_windows
from pgdrill.runs.names import clock
from pgdrill.runs.schema import Capture
from pgdrill.system.durations import duration

UNTRACED_WINDOW = "history.after"  # the name of the window that stands in for a trace


@dataclass(frozen=True)
class Incident:
    """The fields are the keys of `live.incident` in the JSON."""

    trigger: str | None  # the id of the finding for which the watch recorded it
    turned_out_to_be: str | None  # the id of the finding that has taken its place
    context_start: float  # Unix time, like the next two
    start: float
    triggered_at: float

    def describe(self, end: float) -> str:
        cause = f", for {self.trigger}" if self.trigger else ""
        cause += f", which turned out to be {self.turned_out_to_be}" if self.turned_out_to_be else ""
        text = f"The watch began to record at {clock(self.triggered_at)} UTC{cause}. The findings and tables cover "
        text += f"{clock(self.start)} to {clock(end)} UTC."
        if (context_seconds := self.start - self.context_start) >= 1:
            text += f" The {duration(context_seconds)} before that are only drawn, as context, on the timeline."
        return text


def own_span(whole: LiveEvidence) -> tuple[LiveEvidence, Trigger | None]:
    """Return the evidence from an incident's onset on, and its trigger. An attach stays whole, and has none."""
    windows = list(itertools.takewhile(lambda window: _precedes_trigger(window, whole), whole.captures))
    history, after = replace(whole, captures=windows), whole.captures[len(windows) :]
    if not history.samples:
        return whole, None
    trigger, recent = find_trigger(history), last_windows(windows, RECENT_SECONDS)
    recent_start = min(sample.at for sample in replace(whole, captures=recent).samples or history.samples)
    findings = [*([trigger.finding] if trigger.finding else []), *harm_in(whole, [*recent, *after])]
    onset = find_onset(trigger.related(findings), history, recent_start)
    if not trigger.id and onset < recent_start:
        onset = trigger.at  # Nothing shows that the trouble is older than the trace.
    own = replace(whole, captures=[*windows_since(windows, onset), *after])
    return (own if own.samples else whole), trigger


def _precedes_trigger(window: Capture, whole: LiveEvidence) -> bool:
    return window.pass_name == HISTORY_PASS and window is not whole.run.measurements.get(UNTRACED_WINDOW)
