"""Read what `bpftrace -f json` prints, and check it."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from pgdrill.runs.schema import Histogram, Notice


@dataclass
class Maps:
    """A map that was never written is missing from bpftrace's output, and reads as empty here."""

    values: dict[str, Any] = field(default_factory=dict)
    attached: int | None = None
    lost_events: int = 0
    unreadable_lines: int = 0

    def scalar(self, name: str) -> int:
        return int(self.values.get(name) or 0)

    def entries(self, name: str) -> dict[str, Any]:
        return dict(self.values.get(name) or {})

    def counts(self, name: str) -> dict[tuple[int, ...], int]:
        """Return a map whose keys are numbers."""
        return {tuple(map(int, key.split(","))): count for key, count in self.entries(name).items()}

    def durations(self, name: str) -> Histogram:
        """Build a histogram from @NAME_us, a hist(), and @NAME_total_ns, a sum()."""
        used = (bucket for bucket in self.values.get(f"@{name}_us") or [] if bucket["count"] and "min" in bucket)
        buckets = [(bucket["min"], bucket.get("max", 2 * bucket["min"] - 1) + 1, bucket["count"]) for bucket in used]
        return Histogram(buckets, self.scalar(f"@{name}_total_ns") / 1000)


def restore_bytes(output: bytes) -> bytes:
    r"""bpftrace 0.17 writes each byte of a string that is not ASCII as a negative number, such as \uffffffc3."""
    escapes = re.compile(rb"\\\\|\\uffffff([89a-f][0-9a-f])")
    return escapes.sub(lambda escape: bytes([int(escape[1], 16)]) if escape[1] else escape[0], output)


def read_maps(text: str) -> Maps:
    maps = Maps()
    for line in text.split("\n"):
        if not line.startswith("{"):
            continue
        try:
            message = json.loads(line)
            if message["type"] in ("map", "hist"):
                maps.values.update(_parse_big_integers(message["data"]))
            elif message["type"] == "attached_probes":
                maps.attached = int(message["data"]["probes"])
            elif message["type"] == "lost_events":
                maps.lost_events += int(message["data"]["events"])
        except (ValueError, KeyError, TypeError):
            maps.unreadable_lines += 1
    return maps


def _parse_big_integers(value: Any) -> Any:
    """From 0.24, an integer beyond 2**53 is written as a string. A clock gets there after 104 days of uptime."""
    if isinstance(value, dict):
        return {key: _parse_big_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_parse_big_integers, value))
    return int(value) if isinstance(value, str) and re.fullmatch(r"-?[1-9][0-9]{15,19}", value) else value


def check_maps(maps: Maps, probe: str, max_keys: int, totals: dict[str, str]) -> list[Notice]:
    """Warn of events that were silently dropped. `totals` names, for a map, the scalar that counted the same events."""
    warnings = []
    for name, entries in maps.values.items():
        if not isinstance(entries, dict):
            continue
        total = maps.scalar(totals[name]) if name in totals else 0
        missing = total - sum(entries.values()) if total else 0
        share = f"{missing:,} of {total:,} events ({missing / total:.0%})" if missing > 0 else "some events"
        if len(entries) >= max_keys:
            text = f"{probe}: {name} filled up at {len(entries):,} keys and dropped {share}."
            warnings.append(Notice("map-full", f"{text} Record a shorter window, or fewer connections."))
        elif missing > 0:
            warnings.append(Notice("lost-events", f"{probe}: {name} lacks {share}."))
    if maps.lost_events:
        warnings.append(Notice("lost-events", f"{probe}: bpftrace lost {maps.lost_events:,} events."))
    return warnings
