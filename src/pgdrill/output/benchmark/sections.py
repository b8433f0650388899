"""The tables of a benchmark, in order."""

from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.instruments.bill.tables import bill_tables
from pgdrill.instruments.tables import Section
from pgdrill.output.benchmark import delivery_tables
from pgdrill.output.benchmark.host_tables import hosts_table
from pgdrill.output.benchmark.overview import overview, throughput
from pgdrill.output.benchmark.studies import study_tables
from pgdrill.output.benchmark.verdict_tables import verdict_tables
from pgdrill.output.result_tables import capture_quality, instrument_sections


def benchmark_sections(summary: BenchmarkSummary) -> list[Section]:
    results, verdicts = summary.results, verdict_tables(summary.comparisons)
    main_sections, detail_sections = instrument_sections(results)
    return [
        Section("hosts", [hosts_table(summary)], is_result=True, is_brief=True),
        Section("overview", [overview(summary)], is_result=True, is_brief=True),
        Section("verdicts", verdicts[:1], is_brief=True),
        Section("costs", verdicts[1:], is_brief=True),
        Section("groups", [delivery_tables.groups(results)], is_result=True, is_brief=True),
        Section("studies", study_tables(summary), is_result=True, is_brief=True),
        *main_sections,
        Section("bill", bill_tables(results)),
        Section("throughput", [throughput(results)]),
        Section("delivery", [delivery_tables.delivery(results), delivery_tables.ordering(results)]),
        Section("latency", [delivery_tables.latency(results)]),
        *detail_sections,
        Section("quality", [capture_quality(results)]),
    ]
