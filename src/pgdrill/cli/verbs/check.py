"""`pgdrill check`."""

from typing import Annotated

import typer

from pgdrill.benchmark.checks.order import Order, promised_order
from pgdrill.cli.options import SPEC_HELP, FormatOption, SourceOption
from pgdrill.errors import PgdrillError, UsageError
from pgdrill.system.progress import say
from pgdrill.tables import Column, Format, Table, write_tables

app = typer.Typer()

_RESULTS = {True: "passed", False: "FAILED", None: "not run"}


@app.command()
def check(
    spec: Annotated[str, typer.Argument(metavar="SPEC", help=SPEC_HELP)],
    source: SourceOption = None,
    only: Annotated[str, typer.Option(metavar="LIST", help="The checks to run.")] = "regress,isolation,delivery,queue",
    time: Annotated[float, typer.Option(metavar="SECONDS", help="How long the delivery check runs.")] = 20,
    form: FormatOption = Format.TEXT,
    order: Annotated[
        Order | None,
        typer.Option(
            help="The order that delivery must keep.",
            show_default="commit-record for notify-through-wal, else visibility",
        ),
    ] = None,
) -> None:
    """Check a build with assertions on: PostgreSQL's suites, then delivery and the queue under stress."""
    from pgdrill.benchmark.checks.run import CHECKS, run_checks
    from pgdrill.postgres.builds.provide import provide_builds
    from pgdrill.postgres.builds.specs import parse_specs

    checks = list(dict.fromkeys(name.strip() for name in only.split(",")))
    if not set(checks) <= set(CHECKS):
        raise UsageError(f"--only {only}: the checks are {', '.join(CHECKS)}")
    if not 0 < time <= 86400:
        raise UsageError("--time must be more than 0 and at most 86400 seconds")
    (build,) = provide_builds(parse_specs([spec]), source, assertions=True)
    outcomes = run_checks(build, checks, time, order or promised_order([patch.name for patch in build.info.patches]))

    assertions = {True: "on", False: "off", None: "unknown"}[build.info.assertions]
    table = Table(
        f"{build.info.name}: PostgreSQL {build.info.version}, assertions {assertions}",
        [Column("check", "check"), Column("result", "result"), Column("detail", "detail")],
        [[outcome.check, _RESULTS[outcome.passed], outcome.summary] for outcome in outcomes],
    )
    print(write_tables([table], form), end="", flush=True)
    failures = [outcome for outcome in outcomes if outcome.passed is False]
    for failure in failures:
        say(f"\n{failure.check}:\n{failure.evidence or failure.summary}")
    if failures:
        raise PgdrillError(f"{build.info.name} failed: {', '.join(failure.check for failure in failures)}")
    if not any(outcome.passed for outcome in outcomes):
        raise PgdrillError("no check could be run")
