"""The tables with a row for each scenario and build."""

from collections.abc import Sequence

import msgspec

from pgdrill.analysis.results import Comparison, Costs, KillCauses, Result, Spread, Summary
from pgdrill.analysis.self_checks import ASIDES
from pgdrill.render.notices import comparison_notes
from pgdrill.render.table import Column, Table, Value
from pgdrill.runs.names import workload_label
from pgdrill.runs.schema import TRACED_PASSES

_WHO = [Column("scenario", "scenario"), Column("build", "build")]
_FEW_SESSIONS = 0.05


def overview(summary: Summary) -> Table:
    columns = [
        *_WHO,
        Column("tps", "tps"),
        Column("ratio", "ratio", ".2f"),
        Column("cpu_us", "CPU\nus"),
        Column("kill", "kill"),
        Column("sigusr1_sent", "USR1\nsent"),
        Column("sigusr1_delivered", "USR1\ndeliv."),
        Column("sigurg_sent", "URG\nsent"),
        Column("received", "recv'd"),
    ]
    rows: list[list[Value]] = []
    for result in summary.results:
        costs, comparison = result.per_notify, _comparison_of(result, summary)
        scenario, build = _who(result)
        rows.append(
            [
                scenario,
                build + ("!" if _doubtful(result) else ""),
                result.tps.mean,
                comparison.ratio if comparison else "",
                costs.cpu_us,
                costs.kill,
                costs.sigusr1_sent,
                costs.sigusr1_delivered,
                costs.sigurg_sent,
                _received(result),
            ]
        )
    note = "CPU time of the whole server, kill() calls, SIGUSR1 and SIGURG are per NOTIFY."
    if any(map(_doubtful, summary.results)):
        note += " A build marked ! has a warning about its numbers."
    return _without_blank_columns(Table("Throughput, and the cost of one NOTIFY", columns, rows, [note]))


def verdicts(comparisons: list[Comparison]) -> Table:
    columns = [
        Column("scenario", "scenario"),
        Column("base", "base"),
        Column("other", "other"),
        *(Column(key, key, ".3f") for key in ("ratio", "low", "high")),
        Column("blocks", "blocks"),
        Column("verdict", "verdict"),
        Column("warnings", "warnings"),
    ]
    rows: list[list[Value]] = [
        [
            workload_label(one.scenario, one.params),
            one.base,
            one.other,
            one.ratio,
            one.low,
            one.high,
            one.blocks,
            one.verdict,
            " ".join(notice.id for notice in one.warnings),
        ]
        for one in comparisons
    ]
    together = f", for all {len(rows)} comparisons at once" if len(rows) > 1 else ""
    note = f"The ratio is other's tps over base's. Low to high is its 95% interval{together}."
    return _without_blank_columns(Table("Verdicts", columns, rows, [note, *comparison_notes(comparisons)]))


def throughput(results: Sequence[Result]) -> Table:
    columns = [
        *_WHO,
        *(Column(key, key) for key in ("tps", "low", "high")),
        Column("latency_ms", "latency\nms"),
        Column("notifications_per_second", "NOTIFY\nper s"),
        Column("notifications_per_transaction", "NOTIFY\nper tx"),
    ]
    rows: list[list[Value]] = [
        [
            *_who(r),
            *msgspec.structs.astuple(r.tps),
            r.latency_ms,
            r.notifications_per_second,
            r.notifications_per_transaction,
        ]
        for r in results
    ]
    note = "Low to high is the 95% interval of the mean. It includes the machine's drift, which a verdict does not."
    return Table("Throughput", columns, rows, [note] if any(r.block_tps for r in results) else [])


def delivery(results: Sequence[Result]) -> Table:
    columns = [
        *_WHO,
        *(Column(key, key) for key in ("expected", "received", "backlog")),
        Column("drain_seconds", "drain\ns", ".3f"),
        Column("lost", "lost"),
        Column("duplicated", "dupl."),
    ]
    rows: list[list[Value]] = [
        [*_who(r), d.expected, d.received, d.backlog, d.drain_seconds, d.lost, d.duplicated]
        for r in results
        if (d := r.delivery).received is not None
    ]
    note = "Backlog is what had yet to arrive when each slice of load ended; drain is the longest wait for it."
    return Table("Delivery", columns, rows, [note])


def ordering(results: Sequence[Result]) -> Table:
    columns = [*_WHO, *_spread_columns("receipts"), Column("out_of_order", "out of\norder")]
    rows: list[list[Value]] = [
        [*_who(r), *_spread(r.delivery.latency), r.delivery.out_of_order] for r in results if r.delivery.latency
    ]
    return Table("From commit to receipt", columns, rows)


def wait_events(results: Sequence[Result]) -> Table:
    columns = [*_WHO, Column("role", "role"), Column("event", "wait event"), Column("sessions", "sessions", ".1f")]
    rows: list[list[Value]] = [
        [*_who(result), share.role, share.event, share.sessions]
        for result in results
        for share in sorted(result.waits.events or [], key=lambda share: share.role)
        if share.sessions >= _FEW_SESSIONS and not share.event.startswith("Activity/")
    ]
    return Table("Sessions by wait event, on average", columns, rows, ["CPU means running, or ready to."])


def durations(results: Sequence[Result]) -> list[Table]:
    note = "Percentiles and maxima are the upper edges of their histogram buckets."
    kinds = {
        "Wait for the commit lock": "lock_wait",
        "Hold of the commit lock": "lock_hold",
        "Wait for a CPU": "run_queue",
    }
    return [
        Table(
            title,
            [*_WHO, *_spread_columns("times")],
            [[*_who(result), *_spread(spread)] for result in results if (spread := getattr(result.waits, field))],
            [note],
        )
        for title, field in kinds.items()
    ]


def capture_quality(results: Sequence[Result]) -> Table:
    columns = [
        *_WHO,
        Column("coverage", "cover-\nage", ".0%"),
        Column("lost_samples", "lost"),
        Column("syscount_ratio", "bcc", ".3f"),
        *(Column(f"{name}_tps_change", name.replace("syscalls", "sys-\ncalls"), "+.0%") for name in TRACED_PASSES),
        Column("noise", "noise", ".0%"),
    ]
    rows: list[list[Value]] = [
        [
            *_who(r),
            r.profile.coverage,
            r.profile.lost_samples,
            r.syscount_ratio or "",
            *(-r.passes[name].slowdown if name in r.passes else "" for name in TRACED_PASSES),
            next((cost.noise for cost in r.passes.values()), ""),
        ]
        for r in results
        if r.passes or r.profile.samples is not None
    ]
    notes = ["Coverage is the share of the server's CPU time in the profile; lost counts its lost samples."]
    if any(r.syscount_ratio for r in results):
        notes.append("bcc is syscount's total over pgdrill's.")
    if any(r.passes for r in results):
        notes.append("Under each pass is its change in tps. Untraced tps strays by as much as the noise.")
    return _without_blank_columns(Table("Quality of the captures", columns, rows, notes))


def flat(summary: Summary) -> Table:
    """The main numbers of the JSON in one table, for a spreadsheet."""
    keys = [
        *("scenario", "build", "tps", "tps_low", "tps_high", "ratio", "ratio_low", "ratio_high", "verdict"),
        *Costs.__struct_fields__,
        *(f"kill_{cause}" for cause in KillCauses.__struct_fields__),
        *("expected", "received", "coverage", "lost_samples", "findings", "warnings"),
    ]
    rows: list[list[Value]] = []
    for r in summary.results:
        one = _comparison_of(r, summary)
        rows.append(
            [
                *_who(r),
                *msgspec.structs.astuple(r.tps),
                *([one.ratio, one.low, one.high, one.verdict] if one else [""] * 4),
                *msgspec.structs.astuple(r.per_notify),
                *msgspec.structs.astuple(r.kill_by_cause),
                *(r.delivery.expected, r.delivery.received, r.profile.coverage, r.profile.lost_samples),
                " ".join(notice.id for notice in r.findings),
                " ".join(notice.id for notice in [*summary.warnings, *r.warnings, *(one.warnings if one else [])]),
            ]
        )
    return Table("Results", [Column(key, key) for key in keys], rows)


def _doubtful(result: Result) -> bool:
    return any(notice.id not in ASIDES for notice in result.warnings)


def _who(result: Result) -> tuple[str, str]:
    return workload_label(result.scenario, result.params), result.build


def _comparison_of(result: Result, summary: Summary) -> Comparison | None:
    wanted = (result.scenario, result.params, result.build)
    return next((one for one in summary.comparisons if (one.scenario, one.params, one.other) == wanted), None)


def _received(result: Result) -> Value:
    """Never a share that rounds to 100%."""
    delivery = result.delivery
    if delivery.received is None or delivery.received == delivery.expected == 0:
        return ""
    if delivery.lost or delivery.duplicated:
        return f"{delivery.lost:,} lost" if delivery.lost else f"{delivery.duplicated:,} extra"
    return None if delivery.expected is None else "all"


def _spread_columns(counted: str) -> list[Column]:
    return [Column("count", counted), *(Column(f"{key}_us", f"{key}\nus") for key in ("mean", "p50", "p99", "max"))]


def _spread(spread: Spread) -> list[Value]:
    if not spread.count:
        return [0, "", "", "", ""]
    return [spread.count, "" if spread.mean_us is None else spread.mean_us, spread.p50_us, spread.p99_us, spread.max_us]


def _without_blank_columns(table: Table) -> Table:
    kept = [i for i in range(len(table.columns)) if not table.rows or any(row[i] != "" for row in table.rows)]
    return Table(table.title, [table.columns[i] for i in kept], [[r[i] for i in kept] for r in table.rows], table.notes)
