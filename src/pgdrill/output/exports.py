"""A summary as JSON and as CSV. Both halves have the same keys, and those of the other half are empty."""

from typing import Any

import msgspec

from pgdrill.benchmark.metrics import COST_METRICS
from pgdrill.benchmark.results import Comparison, DeliveryResult, MetricRatio, comparison_of
from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.instruments.cpu.summary import PROFILE
from pgdrill.instruments.result import Costs, KillCauses, Result
from pgdrill.instruments.tables import cell_names
from pgdrill.live.summary import LiveSummary
from pgdrill.runs.schema import FORMAT, Notice
from pgdrill.summaries import Summary
from pgdrill.tables import Column, Table, Value

_Document = dict[str, Any]


def as_json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=1).decode() + "\n"


def summary_document(summary: Summary) -> _Document:
    document: _Document = {"format": FORMAT, "results": [_result_document(result) for result in summary.results]}
    document |= {
        "comparisons": [],
        "warnings": summary.warnings,
        "sweeps": [],
        "scaling": [],
        "live": None,
        "answer": None,
        "hosts": [],
    }
    if isinstance(summary, LiveSummary):
        return document | {"live": summary.view, "answer": summary.answer}
    return document | {key: getattr(summary, key) for key in ("comparisons", "sweeps", "scaling", "hosts")}


def _result_document(result: Result) -> _Document:
    fields: _Document = msgspec.structs.asdict(result)
    parts: _Document = fields.pop("parts")
    empty: _Document = {
        "block_tps": [],
        "latency_ms": None,
        "delivery": DeliveryResult(),
        "conditions": None,
        "channels": [],
        "listeners": [],
    }
    return fields | parts | {key: value for key, value in empty.items() if key not in fields}


def flat_table(summary: Summary) -> Table:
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
    return Table("Results", [Column(key, key) for key in keys], rows)


def _flat_row(result: Result, comparison: Comparison | None, run_warnings: list[Notice]) -> list[Value]:
    astuple, not_compared = msgspec.structs.astuple, ("",) * 4
    delivery, profile = _result_document(result)["delivery"], result.part(PROFILE)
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
