"""What the options of a profile verb pick out of its input."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Choice:
    scenario: str | None = None
    builds: tuple[str, ...] = ()
    params: tuple[str, ...] = ()
    role: str | None = None
    off_cpu: bool = False
    event: str | None = None
    unit: str | None = None
    lines: bool = False
