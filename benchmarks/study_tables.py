"""The pieces of the manual that study.py writes."""

import math
import statistics

from pgdrill.instruments.bill.tables import bill_tables
from pgdrill.instruments.journey.summary import JOURNEY
from pgdrill.instruments.locks.summary import LOCKS
from pgdrill.output.benchmark.overview import overview
from pgdrill.tables import Column, Table, as_markdown, as_text, number

PATCHES = ["nolock", "signal-dedup", "targeted-wakeup", "notify-through-wal"]
FIVE = ["1x1", "100x1", "1x100", "100x100", "100x100-own"]
SCENARIOS = [*FIVE, "insert-notify", "listen-churn", "ordering"]
WAL = "notify-through-wal"
WIDEST = 0.05

PUBLISHED_TPS = {
    "1x1": "nolock 1.01",
    "100x1": "nolock 16.2",
    "1x100": "nolock 1.00",
    "100x100": "nolock 3.12",
    "100x100-own": "nolock 2.36",
    "insert-notify": f"{WAL} 2.15",
}
PUBLISHED_DEDUP = {"1": 1.00, "2": 1.25, "4": 1.08, "8": 1.07, "16": 2.77, "32": 2.86, "64": 2.96, "128": 2.49}
PUBLISHED_SLOPES = {"stock": 4.2, "targeted-wakeup": 0.2, "13": 13.1, "15": 4.2, "17": 4.3}


def blocks(runs):
    """Return each piece by the name that the pages give it."""
    return {
        "overview": fenced(overview(runs["default"])),
        "bill": fenced(short_bill(runs["default"], "1x100")),
        "unclear": unclear(runs),
        "tps": tps(runs),
        "cpu": costs(runs, "cpu", "stock, us", lambda result: result.bill.total.costs.cpu_us),
        "latency": costs(runs, "latency", "stock, ms", lambda result: result.latency_ms),
        "p50": costs(runs, "delivery_p50", "stock, us", lambda result: delivery(result, "p50_us")),
        "p99": costs(runs, "delivery_p99", "stock, us", lambda result: delivery(result, "p99_us")),
        "signals": signals(runs),
        "faults": faults(runs),
        "wal-bill": wal_bill(runs),
        "wal-journey": wal_journey(runs["insert-notify"]),
        "connections": connections(runs["connections"]),
        "wide": wide(runs),
        "idle": slopes(runs["idle-listeners"], "build"),
        "releases": slopes(runs["releases"], "PostgreSQL"),
    }


def table(titles, rows):
    return as_markdown(Table("", [Column(title, title) for title in titles], rows)).strip()


def fenced(source):
    return f"```\n{as_text(Table(source.title, source.columns, source.rows))}```"


def result_of(summary, build, **params):
    matching = (result for result in summary.results if params.items() <= result.params.items())
    return next(result for result in matching if result.build == build)


def comparisons(summary, **params):
    matching = (comparison for comparison in summary.comparisons if params.items() <= comparison.params.items())
    by_build = {comparison.other: comparison for comparison in matching}
    return [by_build[name] for name in PATCHES]


def width(ratio):
    """Return the larger side of the ratio's interval, as a fraction of the ratio."""
    return ratio.high / ratio.ratio - 1


def judged(ratio):
    if ratio is None:
        return None
    places = 3 if ratio.ratio < 0.1 else 2
    spread = f"±{width(ratio):.1%}" if width(ratio) < 0.1 else f"({ratio.low:.{places}f} to {ratio.high:.{places}f})"
    return f"{ratio.ratio:.{places}f} {spread} {ratio.verdict}"


def delivery(result, figure):
    return getattr(result.delivery.latency, figure) if result.delivery.latency else None


def unclear(runs):
    verdicts = [comparison.verdict for name in [*SCENARIOS, "connections"] for comparison in runs[name].comparisons]
    return f"Of the {len(verdicts)} verdicts on tps, {verdicts.count('unclear')} are `unclear`."


def tps(runs):
    rows = []
    for name in SCENARIOS:
        stock = result_of(runs[name], "stock").tps.mean
        rows.append([name, stock, *map(judged, comparisons(runs[name])), PUBLISHED_TPS.get(name, "")])
    return table(["scenario", "stock tps", *PATCHES, "published"], rows)


def costs(runs, metric, title, of_stock):
    rows = [
        [name, stock, *(judged(comparison.metrics.get(metric)) for comparison in comparisons(runs[name]))]
        for name in SCENARIOS
        if (stock := of_stock(result_of(runs[name], "stock"))) is not None
    ]
    return table(["scenario", title, *PATCHES], rows)


def signals(runs):
    def cell(result):
        return f"{number(result.per_notify.sigusr1_sent)} / {number(result.per_notify.sigusr1_delivered)}"

    builds = ["stock", *PATCHES]
    rows = [[name, *(cell(result_of(runs[name], build)) for build in builds)] for name in FIVE[1:]]
    return table(["scenario", *builds], rows)


def faults(runs):
    def row(build):
        results = [result for name in [*SCENARIOS, "connections"] for result in runs[name].results]
        deliveries = [result.delivery for result in results if result.build == build]
        totals = (sum(getattr(counts, key) or 0 for counts in deliveries) for key in ("received", "lost", "duplicated"))
        checked = result_of(runs["ordering"], build).delivery
        return [build, *totals, f"{checked.out_of_order:,} of {checked.received:,}"]

    return table(["build", "received", "lost", "duplicated", "out of order"], [*map(row, ["stock", *PATCHES])])


def wal_bill(runs):
    def lock(name, key):
        return lambda result: next((getattr(row, key) for row in result.part(LOCKS) if row.name == name), 0)

    def syscall(name):
        return lambda result: result.bill.total.syscalls.get(name, 0)

    items = {
        "CPU time, us": lambda result: result.per_notify.cpu_us,
        "WAL bytes": lambda result: result.bill.wal_bytes,
        "fdatasync": syscall("fdatasync"),
        "pread64": syscall("pread64"),
        "kill() to hand a lock on": lambda result: result.kill_by_cause.lock_handoff,
        "SIGUSR1 delivered": lambda result: result.per_notify.sigusr1_delivered,
        **{
            f"{name} taken": lock(name, "acquires_per_notify") for name in ("LockManager", "WALInsert", "WALBufMapping")
        },
        **{f"waiting for {name}, us": lock(name, "wait_us") for name in ("WALWrite", "NotifyQueue")},
    }
    sides = [(name, build) for name in ("insert-notify", "1x1") for build in ("stock", WAL)]
    rows = [[label, *(item(result_of(runs[name], build)) for name, build in sides)] for label, item in items.items()]
    return table(
        ["for one NOTIFY", *(f"{name}, {'patched' if build == WAL else build}" for name, build in sides)], rows
    )


def wal_journey(summary):
    stock, wal = (result_of(summary, build).part(JOURNEY).stages for build in ("stock", WAL))
    rows = [[before.name, before.mean_us, after.mean_us] for before, after in zip(stock, wal, strict=True)]
    rows.append(["all stages", sum(row[1] for row in rows), sum(row[2] for row in rows)])
    return table(["mean us, traced", "stock", WAL], rows)


def short_bill(summary, scenario):
    (bill,) = bill_tables([result for result in summary.results if result.scenario == scenario])
    return Table(bill.title, bill.columns, [row for row in bill.rows if row[0]])


def connections(summary):
    def row(count, published):
        stock = result_of(summary, "stock", clients=count).tps.mean
        return [int(count), stock, *map(judged, comparisons(summary, clients=count)), published]

    rows = [row(*pair) for pair in PUBLISHED_DEDUP.items()]
    return table(["clients", "stock tps", *PATCHES, "published for signal-dedup"], rows)


def wide(runs):
    rows = []
    for name in [*SCENARIOS, "connections"]:
        compared = runs[name].comparisons
        if over := [comparison for comparison in compared if width(comparison) > WIDEST]:
            widest = max(over, key=width)
            base, other = (result_of(runs[name], build, **widest.params).block_tps for build in ("stock", widest.other))
            spread = statistics.stdev(math.log(after / before) for before, after in zip(base, other, strict=True))
            z = statistics.NormalDist().inv_cdf(1 - 0.025 / len(compared))
            needed = math.ceil((z * spread / math.log(1 + WIDEST)) ** 2 + z**2 / 2)  # the last term is for Student's t
            count = f"{len(over)} of {len(compared)}"
            rows.append([name, count, f"+{width(widest):.0%}", f"{spread:.0%}", widest.blocks, needed])
    titles = ["scenario", "wider than ±5%", "the widest", "its spread", "its blocks", "blocks for ±5%"]
    return table(titles, rows) if rows else "None is wider."


def slopes(summary, title):
    (scaling,) = summary.scaling
    rows = [
        [
            fit.series.build,
            round(fit.line.slope_us, 2),
            fit.r2,
            fit.series.unfiltered[-1].per_second,
            ", ".join(notice.id for notice in fit.warnings),
            PUBLISHED_SLOPES.get(fit.series.build, ""),
        ]
        for fit in scaling.fits
    ]
    return table([title, "slope, us", "R squared", "round trips a second at 1,000", "warning", "published slope"], rows)
