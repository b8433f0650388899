"""A summary as JSON and as CSV. A benchmark and a live server have the same keys, some of which stay empty."""

from typing import Any

import msgspec
from msgspec.structs import asdict, astuple

from pgdrill.benchmark.metrics import COST_METRICS
from pgdrill.benchmark.results import Comparison, DeliveryResult, MetricRatio, comparison_of
from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.instruments.cpu.summary import PROFILE
from pgdrill.instruments.result import Costs, KillCauses, Result
from pgdrill.instruments.tables import cell_names
from pgdrill.live.results import Headroom
from pgdrill.live.summary import LiveSummary
from pgdrill.runs.schema import FORMAT, Notice
from pgdrill.summaries import Summary
from pgdrill.tables import Column, Table, Value, as_csv

_EMPTY_FIELDS: dict[str, object] = {"block_tps": [], "latency_ms": None, "delivery": DeliveryResult()}
_EMPTY_FIELDS |= {"transaction_latency": None, "conditions": None, "limit": None, "channels": [], "listeners": []}
_EMPTY_FIELDS |= {"headroom": Headroom()}


def as_json(value: object) -> str:
    """An inexact figure is a float of its own kind, and programs get all of its digits."""
    return msgspec.json.format(msgspec.json.encode(value, enc_hook=float), indent=1).decode() + "\n"


def summary_json(summary: Summary) -> str:
    document = {"format": FORMAT, "results": list(map(_result_fields, summary.results)), "comparisons": []}
    document |= {"warnings": summary.warnings, "sweeps": [], "scaling": [], "live": None, "answer": None, "hosts": []}
    document |= {"rehearsal": None}
    if isinstance(summary, LiveSummary):
        live = vars(summary.view) | {"holder_time": summary.holder}
        live |= {"timeline": summary.timeline, "incident": summary.incident}
        return as_json(document | {"live": live, "answer": summary.answer})
    keys = ("comparisons", "sweeps", "scaling", "hosts", "rehearsal")
    return as_json(document | {key: getattr(summary, key) for key in keys})


def _result_fields(result: Result) -> dict[str, Any]:
    fields = asdict(result)
    fields.update(fields.pop("parts"))
    return fields | {key: value for key, value in _EMPTY_FIELDS.items() if key not in fields}


def summary_csv(summary: Summary) -> str:
    """Put the main numbers of the JSON in one table, for a spreadsheet."""
    keys = [
        *("scenario", "build", "tps", "tps_low", "tps_high", "ratio", "ratio_low", "ratio_high", "verdict"),
        *Costs.__struct_fields__,
        *(f"kill_{cause}" for cause in KillCauses.__struct_fields__),
        *("expected", "received", "coverage", "lost_samples", "findings", "warnings", "cpu_us_per_transaction"),
        *(f"{name}_{field}" for name in COST_METRICS for field in MetricRatio.__struct_fields__),
    ]
    comparisons = summary.comparisons if isinstance(summary, BenchmarkSummary) else []
    rows = [_flat_row(result, comparison_of(result, comparisons), summary.warnings) for result in summary.results]
    return as_csv(Table("Results", [Column(key, key) for key in keys], rows))


def _flat_row(result: Result, comparison: Comparison | None, run_warnings: list[Notice]) -> list[Value]:
    not_compared = ("", "", "", "")
    delivery, profile = _result_fields(result)["delivery"], result.part(PROFILE)
    warnings = [*run_warnings, *result.warnings, *(comparison.warnings if comparison else [])]
    ratios = comparison.metrics if comparison else {}
    return [
        *cell_names(result),
        *astuple(result.tps),
        *((comparison.ratio, comparison.low, comparison.high, comparison.verdict) if comparison else not_compared),
        *astuple(result.per_notify),
        *astuple(result.kill_by_cause),
        *(delivery.expected, delivery.received, profile.coverage, profile.lost_samples),
        " ".join(finding.id for finding in result.findings),
        " ".join(notice.id for notice in warnings),
        result.unit_costs.cpu_us if result.unit == "transaction" else "",
        *(cell for name in COST_METRICS for cell in (astuple(ratios[name]) if name in ratios else not_compared)),
    ]
