from typing import Annotated

from typer import Argument, Option

from pgdrill.benchmark.checks.order import Order, promised_order
from pgdrill.cli.options import SPEC_HELP, Compiling, FormatOption, SourceOption, YesOption
from pgdrill.errors import PgdrillError, UsageError
from pgdrill.system.progress import say
from pgdrill.tables import Column, Format, table_of, write_tables

_MAX_SECONDS = 86400
_COLUMNS = (
    Column("check", "check"),
    Column("result", "result", read=lambda result: {True: "passed", False: "FAILED", None: "not run"}[result.passed]),
    Column("detail", "detail", read=lambda result: result.summary),
)


def check(
    spec: Annotated[str, Argument(metavar="SPEC", help=SPEC_HELP)],
    compiling: Compiling,
    source: SourceOption = None,
    only: Annotated[str, Option(metavar="LIST", help="The checks to run.")] = "regress,isolation,delivery,queue",
    time: Annotated[float, Option(metavar="SECONDS", help="How long the delivery check runs.")] = 20,
    form: FormatOption = Format.TEXT,
    order: Annotated[
        Order | None,
        Option(
            help="The order that delivery must keep.",
            show_default="commit-record for notify-through-wal, else visibility",
        ),
    ] = None,
    yes: YesOption = False,
) -> None:
    """Check a build with assertions on: PostgreSQL's suites, then delivery and the queue under stress."""
    from pgdrill.benchmark.checks.run import CHECKS, run_checks
    from pgdrill.doctor.packages import install_missing, option_needs
    from pgdrill.postgres.builds.provide import provide_builds
    from pgdrill.postgres.builds.specs import parse_specs

    checks = list(dict.fromkeys(name.strip() for name in only.split(",")))
    if not set(checks) <= set(CHECKS):
        raise UsageError(f"--only {only}: the checks are {', '.join(CHECKS)}")
    if not 0 < time <= _MAX_SECONDS:
        raise UsageError(f"--time must be more than 0 and at most {_MAX_SECONDS} seconds")
    build_options = compiling.parse()
    install_missing(option_needs(build_options), yes=yes)
    (build,) = provide_builds(parse_specs([spec]), source, build_options, assertions=True)
    results = run_checks(build, checks, time, order or promised_order([patch.name for patch in build.info.patches]))
    assertions = {True: "on", False: "off", None: "unknown"}[build.info.assertions]
    title = f"{build.info.name}: PostgreSQL {build.info.version}, assertions {assertions}"
    print(write_tables([table_of(title, results, _COLUMNS)], form), end="", flush=True)
    failures = [result for result in results if result.passed is False]
    for failure in failures:
        say(f"\n{failure.check}:\n{failure.evidence or failure.summary}")
    if failures:
        raise PgdrillError(f"{build.info.name} failed: {', '.join(failure.check for failure in failures)}")
    if not any(result.passed for result in results):
        raise PgdrillError("no check could be run")
