"""The result of one check."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CheckResult:
    check: str
    passed: bool | None  # None if the check was not run; `summary` then says why.
    summary: str
    evidence: str = ""  # for a failure, the first examples or differences
