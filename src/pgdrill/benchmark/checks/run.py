"""Run the checks in turn."""

from pgdrill.benchmark.checks.order import Order
from pgdrill.benchmark.checks.result import CheckResult
from pgdrill.benchmark.checks.stress import check_delivery, check_queue
from pgdrill.benchmark.checks.suites import run_suite
from pgdrill.errors import PgdrillError
from pgdrill.postgres.builds.build import Build
from pgdrill.postgres.builds.make import SUITES

CHECKS = (*SUITES, "delivery", "queue")


def run_checks(build: Build, checks: list[str], seconds: float, order: Order = Order.VISIBILITY) -> list[CheckResult]:
    """A crash fails its own check. Each has a server to itself, so the others still run."""
    outcomes = []
    for check in checks:
        try:
            if check in SUITES:
                outcomes.append(run_suite(build, check))
            else:
                outcomes += check_delivery(build, seconds, order) if check == "delivery" else [check_queue(build)]
        except PgdrillError as error:
            outcomes.append(CheckResult(check, False, "stopped by an error", str(error)))
    return outcomes
