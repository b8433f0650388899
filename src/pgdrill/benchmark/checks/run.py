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
    """Give each check a server of its own, so that a crash fails only that check."""
    results = []
    for check in checks:
        try:
            if check in SUITES:
                results.append(run_suite(build, check))
            elif check == "delivery":
                results += check_delivery(build, seconds, order)
            else:
                results.append(check_queue(build))
        except PgdrillError as error:
            results.append(CheckResult(check, False, "stopped by an error", str(error)))
    return results
