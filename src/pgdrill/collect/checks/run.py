"""Run the checks in turn."""

from pgdrill.builds.build import Build
from pgdrill.builds.make import SUITES
from pgdrill.collect.checks.outcome import Outcome
from pgdrill.collect.checks.stress import check_delivery, check_queue
from pgdrill.collect.checks.suites import run_suite
from pgdrill.errors import PgdrillError

CHECKS = (*SUITES, "delivery", "queue")


def run_checks(build: Build, checks: list[str], seconds: float) -> list[Outcome]:
    """A crash fails its own check. Each has a server to itself, so the others still run."""
    outcomes = []
    for check in checks:
        try:
            if check in SUITES:
                outcomes.append(run_suite(build, check))
            else:
                outcomes += check_delivery(build, seconds) if check == "delivery" else [check_queue(build)]
        except PgdrillError as error:
            outcomes.append(Outcome(check, False, "stopped by an error", str(error)))
    return outcomes
