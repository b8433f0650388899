"""The fixes that can be rehearsed: when each applies, what turns it on, and what it gives up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pgdrill.errors import UsageError
from pgdrill.live.rehearsal.twin import Twin

BASELINE, UPGRADE = "as-is", "upgrade"


@dataclass(frozen=True)
class Fix:
    settings: dict[str, str]  # of its build. The twin's script reads those that begin with `twin.`.
    gives_up: str
    obstacle: Callable[[Twin], str | None] = lambda _: None  # Returns why it does not apply, if it does not.


def _writes_nothing(twin: Twin) -> str | None:
    return "the transactions do nothing but notify" if twin.row_bytes is None else None


def _never_flushes(twin: Twin) -> str | None:
    if twin.row_bytes is None or "off" in (twin.settings.get("synchronous_commit"), twin.settings.get("fsync")):
        return "the commits do not wait for the disk"
    return None


def _listens_once(twin: Twin) -> str | None:
    if twin.audience.in_database > twin.audience.applications:
        return None
    return "no application has more than one listener" if twin.audience.in_database else "nobody listens"


FIXES = {
    "no-notify": Fix(
        {"twin.no_notify": "on"},
        "It drops the trigger or the NOTIFY. Whoever listens must poll instead, which is not in these figures.",
        _writes_nothing,
    ),
    "batch": Fix(
        {"twin.batch": "on"},
        "Transactions write to an outbox table, from which one session notifies every 50 ms. Delivery is later by up "
        "to that time, and stops if that session does.",
    ),
    "async-commit": Fix(
        {"synchronous_commit": "off"},
        "It sets synchronous_commit = off. A crash loses the last commits, although their clients and listeners were "
        "told of them.",
        _never_flushes,
    ),
    "one-listener": Fix(
        {"twin.one_listener": "on"},
        "Each application keeps one listening connection for each client address, and must pass the messages on "
        "itself. With one for each of several processes, the gain is smaller.",
        _listens_once,
    ),
    UPGRADE: Fix({}, "It takes an upgrade, which changes more than NOTIFY. Your own queries are not in the twin."),
}


def parse_fixes(words: Sequence[str]) -> list[str]:
    """Return the names in `--try`, in the usual order."""
    names = [name.strip() for word in words for name in word.split(",")]
    if unknown := [name for name in names if name not in FIXES]:
        raise UsageError(f"--try {unknown[0]}: there is no such fix. They are: {', '.join(FIXES)}")
    return [name for name in FIXES if name in names]


def choose_fixes(asked: Sequence[str], twin: Twin) -> tuple[list[str], dict[str, str]]:
    """Return the fixes to try, of those asked for or else of all, and why each of the others does not apply."""
    obstacles = {name: reason for name in asked or FIXES if (reason := FIXES[name].obstacle(twin))}
    chosen = [name for name in asked or FIXES if name not in obstacles]
    if not chosen:
        reasons = "; ".join(f"{name} does not apply, because {reason}" for name, reason in obstacles.items())
        raise UsageError(f"--try: {reasons}")
    return chosen, obstacles
