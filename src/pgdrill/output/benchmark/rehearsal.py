"""The tables of a rehearsal: the twin beside its server, and what each fix gains."""

from pgdrill.benchmark.rehearsal import Prediction, RehearsalResult
from pgdrill.instruments.result import Estimate
from pgdrill.runs.schema import TwinCheck
from pgdrill.tables import Column, Table, Value, inexact, number

_QUANTITIES = {
    "commits_per_second": "notifying commits a second",
    "cpu_us": "CPU time for one, us",
    "deliveries": "deliveries of one",
    "hold_us": "hold of the commit lock, us",
    "flush_us": "flush of WAL, us",
    "queue_share": "share of time with a queue",
    "busy_writers": "writers in a statement",
    "cpus": "CPUs free for this load",
}
_VERDICTS = {True: "agree", False: "DIFFER", None: "not checked"}


def rehearsal_tables(rehearsal: RehearsalResult) -> list[Table]:
    return [_checks_table(rehearsal), *([_predictions_table(rehearsal)] if rehearsal.predictions else [])]


def _disagreement(rehearsal: RehearsalResult) -> str:
    """Say where a twin differs from its server."""
    figures = [
        f"{_quantity(check)}: {number(check.twin or 0)} in the twin, and {number(check.server)} on the server"
        for check in rehearsal.checks
        if check.agrees is False
    ]
    where = [f"It differs in {'; and in '.join(figures)}."] if figures else []
    return " ".join(["The twin is not like the server, so there is no prediction.", *where, *rehearsal.differences])


def _quantity(check: TwinCheck) -> str:
    return _QUANTITIES.get(check.quantity, check.quantity)


def _checks_table(rehearsal: RehearsalResult) -> Table:
    columns = [
        Column("quantity", ""),
        Column("server", "server"),
        Column("twin", "twin, in\nits trial"),
        Column("verdict", ""),
    ]
    rows: list[list[Value]] = [
        [_quantity(check), check.server, check.twin, _VERDICTS[check.agrees]] for check in rehearsal.checks
    ]
    notes = [] if rehearsal.agrees else [_disagreement(rehearsal)]
    if rehearsal.predictions:
        notes.append("The trial is a short run before the fixes are tried. The twin is then measured again, as as-is.")
    if any(check.agrees is None for check in rehearsal.checks):
        notes.append("To check every figure, a rehearsal needs root and bpftrace.")
    return Table("The twin beside the server, with no fix", columns, rows, notes)


def _predictions_table(rehearsal: RehearsalResult) -> Table:
    columns = [Column("fix", "fix"), *_estimate_columns("ceiling", "ceiling,\ncommits/s")]
    columns += [*_estimate_columns("gain", "gain,\ntimes"), *_estimate_columns("latency_ms", "latency,\nms")]
    columns += _estimate_columns("cpu_us", "CPU per\ntx, us")
    baseline = rehearsal.predictions[0]
    rows = [_prediction_row(prediction, prediction is baseline) for prediction in rehearsal.predictions]
    notes = [_method_note(rehearsal)]
    notes += [f"{prediction.fix}: {prediction.gives_up}" for prediction in rehearsal.predictions[1:]]
    notes += [f"{fix} was not tried, because {reason}." for fix, reason in rehearsal.not_tried.items()]
    return Table("What each fix would gain", columns, rows, notes)


def _estimate_columns(key: str, title: str) -> list[Column]:
    return [Column(key, title), Column(f"{key}_margin", "+-", ".0%")]


def _prediction_row(prediction: Prediction, is_baseline: bool) -> list[Value]:
    gain = ["", ""] if is_baseline else _cells(prediction.gain)
    costs = [*_cells(prediction.latency_ms), *_cells(prediction.cpu_us)]
    return [prediction.fix, *_cells(prediction.ceiling), *gain, *costs]


def _cells(figure: Estimate) -> list[Value]:
    """Return a figure, and the wider side of its interval as a share of it."""
    if not figure.mean or figure.low is None or figure.high is None:
        return [figure.mean, None]
    margin = max(figure.high - figure.mean, figure.mean - figure.low)
    return [inexact(figure.mean, margin / 10), margin / figure.mean]


def _method_note(rehearsal: RehearsalResult) -> str:
    writers = (
        "one writer that never pauses" if rehearsal.writers == 1 else f"{rehearsal.writers:,} writers that never pause"
    )
    note = f"A ceiling is the rate with {writers}. Latency and CPU time are for one transaction, "
    if rehearsal.is_saturated:
        note += "at each ceiling, since the server ran near the twin's. Its clients may want less than a new ceiling."
    else:
        note += "at the server's rate."
    note += " +- is the twin's 95% interval. It leaves out how the twin differs from the server."
    if rehearsal.has_fewer_cpus:
        note += " The server has more CPUs than the twin, so its ceilings may be higher."
    if rehearsal.drift:
        note += (
            f" This machine's speed has changed since the check: as-is now has {rehearsal.drift:.2g} times the rate."
        )
    return note
