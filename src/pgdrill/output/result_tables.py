"""The tables with a row for each scenario and build."""

from collections.abc import Sequence

import msgspec

from pgdrill.benchmark.warnings import ASIDES
from pgdrill.instruments.result import COSTS, Comparison, Costs, KillCauses, MetricRatio, Result, Spread, Summary
from pgdrill.runs.names import workload_label
from pgdrill.runs.schema import TRACED_PASSES
from pgdrill.tables import Column, Table, Value

WHO = [Column("scenario", "scenario"), Column("build", "build")]
_FEW_SESSIONS = 0.05


def overview(summary: Summary) -> Table:
    columns = [
        *WHO,
        Column("tps", "tps"),
        Column("ratio", "ratio", ".2f"),
        Column("unclear", ""),
        Column("cpu_us", "CPU\nus"),
        Column("kill", "kill"),
        Column("sigusr1_sent", "USR1\nsent"),
        Column("sigusr1_delivered", "USR1\ndeliv."),
        Column("sigurg_sent", "URG\nsent"),
        Column("received", "recv'd"),
    ]
    rows: list[list[Value]] = []
    for result in summary.results:
        costs, comparison = unit_costs(result), _comparison_of(result, summary)
        comparison = comparison if comparison and comparison.is_about_tps else None
        scenario, build = who(result)
        rows.append(
            [
                scenario,
                build + ("!" if doubtful(result) else ""),
                result.tps.mean,
                *ratio_cells(comparison),
                costs.cpu_us,
                costs.kill,
                costs.sigusr1_sent,
                costs.sigusr1_delivered,
                costs.sigurg_sent,
                _received(result),
            ]
        )
    whose = "that NOTIFY causes" if summary.live else "of the whole server"
    unit, quiet = common_unit(summary.results), [who(r)[0] for r in summary.results if per_transaction(r)]
    note = f"CPU time {whose}, kill() calls, SIGUSR1 and SIGURG are per {unit}."
    if quiet and unit == "NOTIFY":
        note += f" Where nothing notifies ({', '.join(dict.fromkeys(quiet))}), they are per transaction."
    elif quiet:
        note = f"The load sends no notification. CPU time {whose} and any signals are per transaction."
    if any(row[4] for row in rows):
        note += " A ratio marked ? is unclear: it may be noise."
    if any(map(doubtful, summary.results)):
        note += " A build marked ! has a warning about its numbers."
    table = Table(f"Throughput, and the cost of one {unit}", columns, rows, [note])
    return table.without("") if unit == "NOTIFY" else table.without("", None)


def ratio_cells(comparison: Comparison | None) -> tuple[Value, str]:
    """The ratio, and a mark if it may be noise."""
    if not comparison:
        return "", ""
    if comparison.withheld:
        return "invalid" if comparison.verdict == "invalid" else None, ""
    return comparison.ratio, "?" if comparison.verdict == "unclear" else ""


def per_transaction(result: Result) -> bool:
    """Whether it is of a scenario that sends no notification."""
    return bool(result.conditions and result.bill and result.bill.unit == "transaction")


def common_unit(results: Sequence[Result]) -> str:
    return "transaction" if results and all(map(per_transaction, results)) else "NOTIFY"


def unit_costs(result: Result) -> Costs:
    return result.bill.total.costs if result.bill and per_transaction(result) else result.per_notify


def role_name(role: str, result: Result) -> str:
    return "client" if role == "notifier" and per_transaction(result) else role


def throughput(results: Sequence[Result]) -> Table:
    columns = [
        *WHO,
        *(Column(key, key) for key in ("tps", "low", "high")),
        Column("latency_ms", "latency\nms"),
        Column("notifications_per_second", "NOTIFY\nper s"),
        Column("notifications_per_transaction", "NOTIFY\nper tx"),
    ]
    rows: list[list[Value]] = [
        [
            *who(r),
            *msgspec.structs.astuple(r.tps),
            r.latency_ms,
            r.notifications_per_second,
            r.notifications_per_transaction,
        ]
        for r in results
    ]
    note = "Low to high is the 95% interval of the mean. It includes the machine's drift, which a verdict does not."
    if common_unit(results) != "NOTIFY":
        columns, rows = columns[:-2], [row[:-2] for row in rows]
    return Table("Throughput", columns, rows, [note] if any(r.block_tps for r in results) else [])


def wait_events(results: Sequence[Result]) -> Table:
    columns = [*WHO, Column("role", "role"), Column("event", "wait event"), Column("sessions", "sessions", ".1f")]
    rows: list[list[Value]] = [
        [*who(result), role_name(share.role, result), share.event, share.sessions]
        for result in results
        for share in sorted(result.waits.events or [], key=lambda share: share.role)
        if share.sessions >= _FEW_SESSIONS and not share.event.startswith("Activity/")
    ]
    return Table("Sessions by wait event, on average", columns, rows, ["CPU means running, or ready to."])


def durations(results: Sequence[Result]) -> list[Table]:
    note = "Timed under tracing, which lengthens them. Percentiles and maxima are the upper edges of their buckets."
    kinds = {
        "Wait for the commit lock": "lock_wait",
        "Hold of the commit lock": "lock_hold",
        "Wait for a CPU": "run_queue",
    }
    return [
        (
            Table(
                title,
                [*WHO, *spread_columns("times"), Column("tps_change", "traced\ntps", "+.0%")],
                [
                    [
                        *who(result),
                        *spread_cells(spread),
                        _tps_change(result, "waits" if field == "run_queue" else result.waits.lock_pass),
                    ]
                    for result in results
                    if (spread := getattr(result.waits, field)) and (spread.count or not per_transaction(result))
                ],
                [note],
            ).without("")
        )
        for title, field in kinds.items()
    ]


def capture_quality(results: Sequence[Result]) -> Table:
    columns = [
        *WHO,
        Column("coverage", "cover-\nage", ".0%"),
        Column("lost_samples", "lost"),
        Column("syscount_ratio", "bcc", ".3f"),
        *(Column(f"{name}_tps_change", name.replace("syscalls", "sys-\ncalls"), "+.0%") for name in TRACED_PASSES),
        Column("noise", "noise", ".0%"),
    ]
    rows: list[list[Value]] = [
        [
            *who(r),
            *(("", "") if r.profile.samples is None else (r.profile.coverage, r.profile.lost_samples)),
            r.syscount_ratio or "",
            *(_tps_change(r, name) for name in TRACED_PASSES),
            max((cost.noise for cost in r.passes.values() if cost.noise is not None), default=""),
        ]
        for r in results
        if r.passes or r.profile.samples is not None
    ]
    notes = []
    if any(r.profile.samples is not None for r in results):
        notes.append("Coverage is the share of the server's CPU time in the profile; lost counts its lost samples.")
    if any(r.syscount_ratio for r in results):
        notes.append("bcc is syscount's total over pgdrill's.")
    if any(r.passes for r in results):
        notes.append("Under each pass is its change in tps. Chance alone can move that by the noise.")
    return Table("Quality of the captures", columns, rows, notes).without("")


def flat(summary: Summary) -> Table:
    """The main numbers of the JSON in one table, for a spreadsheet."""
    keys = [
        *("scenario", "build", "tps", "tps_low", "tps_high", "ratio", "ratio_low", "ratio_high", "verdict"),
        *Costs.__struct_fields__,
        *(f"kill_{cause}" for cause in KillCauses.__struct_fields__),
        *("expected", "received", "coverage", "lost_samples", "findings", "warnings"),
        *("cpu_us_per_transaction", *(f"{name}_{part}" for name in COSTS for part in MetricRatio.__struct_fields__)),
    ]
    rows: list[list[Value]] = []
    for r in summary.results:
        one = _comparison_of(r, summary)
        rows.append(
            [
                *who(r),
                *msgspec.structs.astuple(r.tps),
                *([one.ratio, one.low, one.high, one.verdict] if one else [""] * 4),
                *msgspec.structs.astuple(r.per_notify),
                *msgspec.structs.astuple(r.kill_by_cause),
                *(r.delivery.expected, r.delivery.received, r.profile.coverage, r.profile.lost_samples),
                " ".join(notice.id for notice in r.findings),
                " ".join(notice.id for notice in [*summary.warnings, *r.warnings, *(one.warnings if one else [])]),
                unit_costs(r).cpu_us if per_transaction(r) else "",
                *(cell for name in COSTS for cell in _metric_cells(one.metrics.get(name) if one else None)),
            ]
        )
    return Table("Results", [Column(key, key) for key in keys], rows)


def _metric_cells(ratio: MetricRatio | None) -> tuple[Value, ...]:
    return msgspec.structs.astuple(ratio) if ratio else ("",) * 4


def _tps_change(result: Result, pass_name: str) -> Value:
    return -result.passes[pass_name].slowdown if pass_name in result.passes else ""


def doubtful(result: Result) -> bool:
    return any(notice.id not in ASIDES for notice in result.warnings)


def who(result: Result) -> tuple[str, str]:
    return workload_label(result.scenario, result.params), result.build


def _comparison_of(result: Result, summary: Summary) -> Comparison | None:
    wanted = (result.scenario, result.params, result.build)
    return next((one for one in summary.comparisons if (one.scenario, one.params, one.other) == wanted), None)


def _received(result: Result) -> Value:
    """Never a share that rounds to 100%."""
    delivery = result.delivery
    if any(notice.id == "nothing-received" for notice in result.warnings):
        return "none"
    if delivery.received is None or delivery.received == delivery.expected == 0:
        return ""
    if delivery.lost or delivery.duplicated:
        return f"{delivery.lost:,} lost" if delivery.lost else f"{delivery.duplicated:,} extra"
    return None if delivery.expected is None else "all"


def spread_columns(counted: str) -> list[Column]:
    return [Column("count", counted), *(Column(f"{key}_us", f"{key}\nus") for key in ("mean", "p50", "p99", "max"))]


def spread_cells(spread: Spread) -> list[Value]:
    if not spread.count:
        return [0, "", "", "", ""]
    return [spread.count, "" if spread.mean_us is None else spread.mean_us, spread.p50_us, spread.p99_us, spread.max_us]
