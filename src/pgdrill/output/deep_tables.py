"""The tables of the passes that look inside: a notification's journey, locks, and probed functions."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence

from pgdrill.instruments.result import Calls, Journey, Result
from pgdrill.output.result_tables import WHO, common_unit, role_name, who
from pgdrill.runs.schema import FUNCTIONS_PASS, UNNAMED_LOCK
from pgdrill.tables import WIDTH, Column, Table, Value, as_text, number

_SMALL_SHARE = 0.02  # of all the time in LWLocks
_RARE = 0.05  # acquisitions for one NOTIFY
_BAR = 30


def journey_tables(results: Sequence[Result]) -> list[Table]:
    """For each workload, with its builds side by side."""
    tables = []
    for label, group in itertools.groupby((one for one in results if one.journey), lambda one: who(one)[0]):
        members = list(group)
        journeys = {one.build: one.journey for one in members if one.journey}
        notes = [_followed(journeys), *_slowed(members, "journey")]
        figures = {"mean_us": "mean", "p50_us": "p50", "p99_us": "p99"}
        table = _stages(f"A notification's journey, in us: {label}", journeys, figures, notes)
        if all(one.total_us is None for one in journeys.values()):
            table.notes.append("The clients' own times are not known, so this is the part within the server.")
        else:
            measured: list[Value] = [cell for one in journeys.values() for cell in (one.total_us, "", "")]
            table.rows.append(["the clients measured", *measured])
        tables += _fitted(table, list(figures.values()))
        figures = {"typical_us": "typical", "slow_us": "slow", "slowest_us": "last 1%"}
        note = (
            "Typical is the one notification at the median, and slow the one at p99. Last 1% is the slowest ones' mean."
        )
        table = _stages(f"Typical and slow notifications, in us: {label}", journeys, figures, [note])
        tables += _fitted(table, list(figures.values()))
    return tables


def _fitted(table: Table, figures: list[str]) -> list[Table]:
    """If it is too wide for a mail, a table for each figure, still with the builds side by side."""
    if max(map(len, as_text(table).splitlines())) <= WIDTH:
        return [table]
    parts = []
    for first, figure in enumerate(figures, 1):
        its = slice(first, None, len(figures))
        rows = [[row[0], *row[its]] for row in table.rows if set(row[its]) != {""}]
        notes = table.notes if figure == figures[-1] else []
        parts.append(Table(f"{table.title}, {figure}", [table.columns[0], *table.columns[its]], rows, notes))
    return parts


def _stages(title: str, journeys: dict[str, Journey], figures: dict[str, str], notes: list[str]) -> Table:
    columns = [Column("stage", "stage")]
    columns += [Column(f"{key}:{build}", f"{build}\n{name}") for build in journeys for key, name in figures.items()]
    stages = [{stage.name: stage for stage in one.stages} for one in journeys.values()]
    rows: list[list[Value]] = [
        [name, *(getattr(its[name], key) if name in its else None for its in stages for key in figures)]
        for name in max(stages, key=len)
    ]
    sums = (
        "" if key in ("p50_us", "p99_us") else sum(getattr(stage, key) for stage in its.values())
        for its in stages
        for key in figures
    )
    return Table(title, columns, [*rows, ["all stages", *sums]], notes)


def _followed(journeys: dict[str, Journey]) -> str:
    counts = [f"{one.followed:,} on {build} ({one.unmatched:,} unmatched)" for build, one in journeys.items()]
    return f"Deliveries followed: {', '.join(counts)}. Percentiles are rounded up, and do not add."


def _slowed(results: Sequence[Result], pass_name: str) -> list[str]:
    costs = [f"{-cost.slowdown:+.0%} on {result.build}" for result in results if (cost := result.passes.get(pass_name))]
    return [f"These times are of a traced server, whose tps changed by {', '.join(costs)}."] * bool(costs)


def lock_tables(results: Sequence[Result]) -> list[Table]:
    tables = [_commit_lock(results)]
    for label, group in itertools.groupby((one for one in results if one.locks), lambda one: who(one)[0]):
        members = list(group)
        tables += [_by_build(label, members)] if len(members) > 1 else []
        tables += map(_lwlocks, members)
    return tables


def _by_build(label: str, results: Sequence[Result]) -> Table:
    """A lock that one build takes more often is shown, however brief its holds are beside another's waits."""
    figures = {"acquires_per_notify": "taken", "wait_us": "wait\nus", "hold_us": "hold\nus"}
    columns = [Column("lock", "lock"), Column("build", "build"), *itertools.starmap(Column, figures.items())]
    builds = {result.build: {lock.name: lock for lock in result.locks} for result in results}
    locks = sorted((lock for one in results for lock in one.locks), key=lambda lock: -lock.wait_us - lock.hold_us)
    shown = (lock.name for lock in locks if lock.acquires_per_notify >= _RARE or lock.wait_us + lock.hold_us >= 1)
    # A build that lacks a lock by one name may have taken it under a number, and numbers differ between builds.
    unnamed = {build for build, its in builds.items() if any(name.startswith(UNNAMED_LOCK) for name in its)}

    def absent(name: str, build: str) -> float | None:
        return None if build in unnamed or name.startswith(UNNAMED_LOCK) else 0

    rows: list[list[Value]] = [
        [name, build, *(getattr(its[name], key) if name in its else absent(name, build) for key in figures)]
        for name in dict.fromkeys(shown)
        for build, its in builds.items()
    ]
    return Table(f"LWLocks by build, per {common_unit(results)}: {label}", columns, rows, _slowed(results, "locks"))


def _commit_lock(results: Sequence[Result]) -> Table:
    columns = [
        *WHO,
        Column("holds", "holds"),
        Column("hold_us", "hold\nus"),
        Column("handoff_us", "hand-off\nus"),
        *(Column(key, key.replace("_", "\n"), ".0%") for key in ("held", "handing_on", "idle")),
    ]
    rows: list[list[Value]] = [
        [
            *who(result),
            hold.count,
            hold.mean_us,
            "" if handoff.mean_us is None else handoff.mean_us,
            *(part / time.window for part in (time.held, time.handing_on, time.idle)),
        ]
        for result in results
        if (time := result.waits.lock_time)
        and (hold := result.waits.lock_hold)
        and (handoff := result.waits.lock_handoff)
        if hold.count and time.window
    ]
    note = "A hand-off runs from a release until the next holder, which was waiting, runs. Timed under tracing."
    return Table("How the commit lock spends its time", columns, rows, [note])


def _lwlocks(result: Result) -> Table:
    columns = [
        Column("lock", "lock"),
        Column("role", "role"),
        Column("caller", "caller"),
        Column("acquires_per_notify", "taken"),
        Column("wait_us", "wait\nus"),
        Column("hold_us", "hold\nus"),
    ]
    least = _SMALL_SHARE * sum(lock.wait_us + lock.hold_us for lock in result.locks)
    rows: list[list[Value]] = []
    for lock in (one for one in result.locks if one.wait_us + one.hold_us >= least or one.name.startswith("Notify")):
        rows.append([lock.name, "all", "", lock.acquires_per_notify, lock.wait_us, lock.hold_us])
        rows += [
            ["", role_name(one.role, result), one.caller, one.acquires_per_notify, one.wait_us, one.hold_us]
            for one in lock.callers
            if one.wait_us + one.hold_us >= least / 2
        ]
    notes = [
        "The probes' own cost is taken off each hold, and 0 is a hold too short to tell from it. "
        "Small ones are left out here, and are in the JSON."
    ]
    title = f"LWLocks, per {common_unit([result])}: {' on '.join(who(result))}"
    return Table(title, columns, rows, [*notes, *_slowed([result], "locks")])


def function_tables(results: Sequence[Result]) -> list[Table]:
    names = dict.fromkeys(function.name for result in results for function in result.functions)
    return [table for name in names for table in _function(name, results)]


def _function(name: str, results: Sequence[Result]) -> Iterator[Table]:
    found = [(result, one) for result in results for one in result.functions if one.name == name]
    columns = [
        *WHO,
        Column("role", "role"),
        Column("calls_per_notify", f"calls per\n{common_unit(results)}"),
        *([Column("calls_per_second", "calls\nper s")] if any(r.conditions is None for r, _ in found) else []),
        *(Column(f"{key}_us", f"{key}\nus") for key in ("mean", "p50", "p99")),
        Column("probe_us", "probe\nus", ".1f"),
    ]
    rows: list[list[Value]] = []
    for result, one in found:
        parts: dict[str, Calls] = {
            **({} if len(one.roles) == 1 else {"all": one}),
            **{str(role): its for role, its in one.roles.items()},
        }
        rows += [
            [
                *who(result),
                role_name(role, result),
                *(getattr(its, column.key) for column in columns[3:-1]),
                one.probe_us,
            ]
            for role, its in parts.items()
        ]
    note = "Times run from call to return, sleep included. Each holds about the probe's own time, which is beside it."
    yield Table(f"Calls of {name}", columns, rows, [note, *_slowed([result for result, _ in found], FUNCTIONS_PASS)])
    for result, one in found:
        doublings: Counter[int] = Counter()
        for low, _, count in one.buckets:
            doublings[max(-1, math.floor(math.log2(low or 0.5)))] += count
        most = max(doublings.values(), default=0)
        rows = [
            [
                f"{number(2**power if power >= 0 else 0)} to {number(2 ** (power + 1))}",
                doublings[power],
                "#" * round(_BAR * doublings[power] / most),
            ]
            for power in range(min(doublings, default=0), max(doublings, default=-1) + 1)
        ]
        yield Table(
            f"Times of {name}: {' on '.join(who(result))}",
            [Column("us", "us"), Column("calls", "calls"), Column("bar", "")],
            rows,
        )
