"""The finding for which a watch recorded an incident. The history is judged again, as the watch judged it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from pgdrill.instruments.result import Finding
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.judgement import judge, worst_first
from pgdrill.live.recent import GRADUAL_FINDINGS, RECENT_SECONDS, last_windows
from pgdrill.runs.names import clock
from pgdrill.runs.schema import Capture

INCIDENT_NAME = re.compile(r"\d{8}T\d{6}Z-([a-z-]+)")  # of its folder: the time, and the trigger's id

# More time or a probe may show that the same trouble is one of these, which has another fix.
_SLOW_HOLDERS = ("standby-under-lock", "notify-storm")
_SUCCESSORS = {
    "slow-listener": ("stalled-listener",),
    "busy-listener": ("stalled-listener",),
    "stalled-listener": ("slow-listener",),
    "listener-gone": ("listener-flapping",),
    "commit-lock": _SLOW_HOLDERS,
    "fsync-under-lock": (*_SLOW_HOLDERS, "slow-disk"),
    "near-ceiling": ("commit-lock", *_SLOW_HOLDERS),
}
_ABOUT_LISTENERS = ("slow-listener", "busy-listener", "stalled-listener", "listener-gone")


@dataclass(frozen=True)
class Trigger:
    id: str | None  # None if the folder was renamed, and its history shows no harm to this release
    at: float  # Unix time
    finding: Finding | None  # None if an earlier release saw it in the history, and this one does not

    def related(self, findings: Sequence[Finding]) -> list[Finding]:
        """Return the findings that are about this trouble, or all of them if none is known to be."""
        own = [finding for finding in findings if finding.id == self.id or self._is_succeeded_by(finding)]
        pids = {pid for finding in own for pid in _pids(finding)}
        return [finding for finding in findings if finding in own or pids & _pids(finding)] or list(findings)

    def successor(self, findings: Sequence[Finding]) -> str | None:
        """Return the id of the finding that the trigger has turned out to be."""
        if any(finding.id == self.id and finding.severity != "info" for finding in findings):
            return None
        return next((finding.id for finding in findings if self._is_succeeded_by(finding)), None)

    def kept_in(self, findings: list[Finding]) -> list[Finding]:
        """Return an incident's findings with the trigger among them, unless that has turned out to be another."""
        is_found = any(finding.id == self.id and finding.severity != "info" for finding in findings)
        if is_found or not self.finding or self.successor(findings):
            return findings
        when = f"The watch saw this at {clock(self.at)} UTC. Later samples do not show it, so it may be over."
        # Its SQL is left out, since that might end a session which has recovered.
        kept = msgspec.structs.replace(self.finding, text=f"{when} {self.finding.text}", sql=[])
        return worst_first([kept, *(finding for finding in findings if finding.id != kept.id)])

    def _is_succeeded_by(self, finding: Finding) -> bool:
        if finding.severity == "info" or finding.id not in _SUCCESSORS.get(self.id or "", ()):
            return False
        if self.finding and self.id in _ABOUT_LISTENERS:
            return bool(_pids(finding) & _pids(self.finding))
        return True


def find_trigger(history: LiveEvidence) -> Trigger:
    """`history` ends where the watch began to record. In a renamed folder, the trigger is the worst new finding."""
    windows = history.captures
    findings = harm_in(history, last_windows(windows, RECENT_SECONDS))
    named = INCIDENT_NAME.fullmatch(history.run.path.resolve().name)
    if not named or named[1] in GRADUAL_FINDINGS:
        findings += [finding for finding in harm_in(history, windows) if finding.id in GRADUAL_FINDINGS]
    if named:
        finding = next((finding for finding in findings if finding.id == named[1]), None)
        return Trigger(named[1], windows[-1].end or 0, finding)
    earlier = {finding.id for finding in harm_in(history, last_windows(windows[:-1], RECENT_SECONDS))}
    finding = min(findings, key=lambda finding: finding.id in earlier, default=None)
    return Trigger(finding.id if finding else None, windows[-1].end or 0, finding)


def harm_in(live: LiveEvidence, windows: list[Capture]) -> list[Finding]:
    """Return the findings of these windows that are warnings or worse, with the worst first."""
    findings = judge(replace(live, captures=windows)).findings if windows else []
    return [finding for finding in findings if finding.severity != "info"]


def _pids(finding: Finding) -> set[int]:
    return {who.pid for who in finding.sessions}
