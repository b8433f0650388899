"""A backend that listens serves changing clients, so the one that asked does not get its notifications."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute, heard_channels, on_channels, parties, some

RANK = 12
_STATEMENTS = 3
_FIX = "LISTEN on a connection that goes straight to PostgreSQL, or through a pool in session mode."


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    working = [one for one in live.sessions.values() if one.listening and one.tallies["statements"] >= _STATEMENTS]
    if guilty := [one for one in working if one.tallies["renames"]]:
        names = some([f'"{name}"' for name in dict.fromkeys(name for one in guilty for name in one.applications)])
        sign = f"changed its application's name while it listened (seen: {names}), as a pooled connection does"
    elif guilty := [one for one in working if one.pooler]:
        sign = (
            f"belongs to {guilty[0].pooler} and runs other statements. Unless that pool is in session mode, they are "
        )
        sign += "other clients'"
    else:
        return None
    channels = heard_channels(guilty)
    finding = make_finding(
        "pooled-listener",
        "warning",
        f"A backend that listens{on_channels(channels)}, {parties(guilty)}, {sign}. LISTEN stays with the backend, so "
        "its notifications go to whichever client has it at the moment, or to nobody.",
        _FIX,
    )
    return attribute(finding, (min(one.first for one in guilty), max(one.last for one in guilty)), guilty, channels)
