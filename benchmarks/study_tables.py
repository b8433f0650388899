"""The pieces of the manual that study.py writes."""

import math
import statistics

from pgdrill.instruments.bill.tables import bill_tables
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
    """By the names that the pages give them."""
    return {
        "overview": fenced(overview(runs["default"])),
        "bill": fenced(short_bill(runs["default"], "1x100")),
        "unclear": unclear(runs),
        "tps": tps(runs),
        "cpu": costs(runs, "cpu", "stock, us", lambda one: one.bill.total.costs.cpu_us),
        "latency": costs(runs, "latency", "stock, ms", lambda one: one.latency_ms),
        "p50": costs(runs, "delivery_p50", "stock, us", lambda one: delivery(one, "p50_us")),
        "p99": costs(runs, "delivery_p99", "stock, us", lambda one: delivery(one, "p99_us")),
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


def fenced(one):
    return f"```\n{as_text(Table(one.title, one.columns, one.rows))}```"


def result(summary, build, **params):
    return next(one for one in summary.results if one.build == build and params.items() <= one.params.items())


def comparisons(summary, **params):
    found = {one.other: one for one in summary.comparisons if params.items() <= one.params.items()}
    return [found[name] for name in PATCHES]


def width(ratio):
    """The larger side of its interval."""
    return ratio.high / ratio.ratio - 1


def judged(ratio):
    if ratio is None:
        return None
    spread = f"±{width(ratio):.1%}" if width(ratio) < 0.1 else f"({ratio.low:.2f} to {ratio.high:.2f})"
    return f"{ratio.ratio:.2f} {spread} {ratio.verdict}"


def delivery(one, figure):
    return getattr(one.delivery.latency, figure) if one.delivery.latency else None


def unclear(runs):
    verdicts = [one.verdict for name in [*SCENARIOS, "connections"] for one in runs[name].comparisons]
    return f"Of the {len(verdicts)} verdicts on tps, {verdicts.count('unclear')} are `unclear`."


def tps(runs):
    rows = [
        [name, result(runs[name], "stock").tps.mean, *map(judged, comparisons(runs[name])), PUBLISHED_TPS.get(name, "")]
        for name in SCENARIOS
    ]
    return table(["scenario", "stock tps", *PATCHES, "published"], rows)


def costs(runs, metric, title, of_stock):
    rows = [
        [name, stock, *(judged(one.metrics.get(metric)) for one in comparisons(runs[name]))]
        for name in SCENARIOS
        if (stock := of_stock(result(runs[name], "stock"))) is not None
    ]
    return table(["scenario", title, *PATCHES], rows)


def signals(runs):
    def cell(one):
        return f"{number(one.per_notify.sigusr1_sent)} / {number(one.per_notify.sigusr1_delivered)}"

    builds = ["stock", *PATCHES]
    rows = [[name, *(cell(result(runs[name], build)) for build in builds)] for name in FIVE[1:]]
    return table(["scenario", *builds], rows)


def faults(runs):
    def row(build):
        its = [one.delivery for name in [*SCENARIOS, "connections"] for one in runs[name].results if one.build == build]
        totals = (sum(getattr(one, key) or 0 for one in its) for key in ("received", "lost", "duplicated"))
        checked = result(runs["ordering"], build).delivery
        return [build, *totals, f"{checked.out_of_order:,} of {checked.received:,}"]

    return table(["build", "received", "lost", "duplicated", "out of order"], [*map(row, ["stock", *PATCHES])])


def wal_bill(runs):
    def lock(name, key):
        return lambda one: next((getattr(its, key) for its in one.part(LOCKS) if its.name == name), 0)

    def syscall(name):
        return lambda one: one.bill.total.syscalls.get(name, 0)

    items = {
        "CPU time, us": lambda one: one.per_notify.cpu_us,
        "WAL bytes": lambda one: one.bill.wal_bytes,
        "fdatasync": syscall("fdatasync"),
        "pread64": syscall("pread64"),
        "kill() to hand a lock on": lambda one: one.kill_by_cause.lock_handoff,
        "SIGUSR1 delivered": lambda one: one.per_notify.sigusr1_delivered,
        **{
            f"{name} taken": lock(name, "acquires_per_notify") for name in ("LockManager", "WALInsert", "WALBufMapping")
        },
        **{f"waiting for {name}, us": lock(name, "wait_us") for name in ("WALWrite", "NotifyQueue")},
    }
    sides = [(name, build) for name in ("insert-notify", "1x1") for build in ("stock", WAL)]
    rows = [[label, *(item(result(runs[name], build)) for name, build in sides)] for label, item in items.items()]
    return table(
        ["for one NOTIFY", *(f"{name}, {'patched' if build == WAL else build}" for name, build in sides)], rows
    )


def wal_journey(summary):
    stock, wal = (result(summary, build).journey.stages for build in ("stock", WAL))
    rows = [[one.name, one.mean_us, other.mean_us] for one, other in zip(stock, wal, strict=True)]
    rows.append(["all stages", sum(row[1] for row in rows), sum(row[2] for row in rows)])
    return table(["mean us, traced", "stock", WAL], rows)


def short_bill(summary, scenario):
    (bill,) = bill_tables([one for one in summary.results if one.scenario == scenario])
    return Table(bill.title, bill.columns, [row for row in bill.rows if row[0]])


def connections(summary):
    def row(count, published):
        stock = result(summary, "stock", clients=count).tps.mean
        return [int(count), stock, *map(judged, comparisons(summary, clients=count)), published]

    rows = [row(*pair) for pair in PUBLISHED_DEDUP.items()]
    return table(["clients", "stock tps", *PATCHES, "published for signal-dedup"], rows)


def wide(runs):
    rows = []
    for name in [*SCENARIOS, "connections"]:
        found = runs[name].comparisons
        if over := [one for one in found if width(one) > WIDEST]:
            widest = max(over, key=width)
            base, other = (result(runs[name], build, **widest.params).block_tps for build in ("stock", widest.other))
            spread = statistics.stdev(math.log(theirs / ours) for ours, theirs in zip(base, other, strict=True))
            z = statistics.NormalDist().inv_cdf(1 - 0.025 / len(found))
            needed = math.ceil((z * spread / math.log(1 + WIDEST)) ** 2 + z**2 / 2)  # the last term is for Student's t
            rows.append(
                [name, f"{len(over)} of {len(found)}", f"+{width(widest):.0%}", f"{spread:.0%}", widest.blocks, needed]
            )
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
