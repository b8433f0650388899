"""A run's summary, for people and for programs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from pgdrill.instruments.bill.tables import bill_tables
from pgdrill.instruments.result import Summary
from pgdrill.output import result_tables
from pgdrill.output.benchmark import delivery_tables
from pgdrill.output.benchmark.host_tables import by_host, cpu_settings, hosts_table
from pgdrill.output.benchmark.studies import study_tables
from pgdrill.output.benchmark.verdict_tables import verdict_tables
from pgdrill.output.deep_tables import function_tables, journey_tables, lock_tables
from pgdrill.output.live.diagnosis import Diagnosis, diagnosis
from pgdrill.output.live.time_tables import live_tables
from pgdrill.output.live.traffic_tables import applications_table, channels_table, listeners_table, load_table
from pgdrill.output.notices import Prose, findings_prose, gaps_prose, load_conditions, warnings_prose
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Manifest
from pgdrill.tables import Format, Table, as_csv, as_markdown, as_text


@dataclass(frozen=True)
class Section:
    key: str
    """Picks it on the command line."""
    title: str
    tables: list[Table]


def summary_sections(summary: Summary) -> list[Section]:
    """Every table that has something to show."""
    results, live = summary.results, summary.live
    verdicts = verdict_tables(summary.comparisons)
    sections = [
        *(_live_sections(summary) if live else []),
        Section("hosts", "Hosts", [hosts_table(summary)]),
        Section("overview", "Overview", [result_tables.overview(summary)]),
        Section("verdicts", "Verdicts", verdicts[:1]),
        Section("costs", "Verdicts on costs", verdicts[1:]),
        Section("groups", "Groups of listeners", [delivery_tables.groups(results)]),
        Section("studies", "Studies", study_tables(summary)),
        Section("journey", "The journey", journey_tables(results)),
        Section("functions", "Probed functions", function_tables(results)),
        Section("locks", "Locks", lock_tables(results)),
        Section("bill", "The bill", bill_tables(results, bool(live))),
        Section("throughput", "Throughput", [result_tables.throughput(results)]),
        Section("delivery", "Delivery", [delivery_tables.delivery(results), delivery_tables.ordering(results)]),
        Section("latency", "Delivery latency", [delivery_tables.latency(results)]),
        Section("waits", "Waits", [result_tables.wait_events(results), *result_tables.durations(results)]),
        Section("quality", "Capture quality", [result_tables.capture_quality(results)]),
    ]
    filled = (
        Section(one.key, one.title, [table.without(None, "") if live else table for table in one.tables if table.rows])
        for one in sections
    )
    return [section for section in filled if section.tables]


def _live_sections(summary: Summary) -> list[Section]:
    assert summary.live
    [result] = summary.results
    return [
        Section("load", "The load", [load_table(summary), applications_table(summary.live.applications)]),
        Section("channels", "Channels", [channels_table(result.channels)]),
        Section("listeners", "Listeners", [listeners_table(result.listeners)]),
        Section("live", "Over time", live_tables(summary.live)),
    ]


def summary_text(run: Run, summary: Summary, form: Format, *, brief: bool = False) -> str:
    """`brief` stops after the results that a run is for, and what there is to say about them."""
    if form is Format.JSON:
        return as_json(summary)
    if form is Format.CSV:
        return as_csv(result_tables.flat(summary))
    sections = summary_sections(summary)
    answer = diagnosis(summary)
    first: tuple[str, ...] = (
        ("load", "channels", "listeners", "live")
        if answer
        else ("hosts", "overview", "verdicts", "costs", "groups", "studies")
    )
    first += ("journey", "functions", *["locks"] * any(result.locks for result in summary.results))
    parts: list[Table | Prose | Diagnosis] = [
        *([answer] if answer else []),
        *(table for section in sections if section.key in first for table in section.tables),
        warnings_prose(summary),
        *([] if answer else [findings_prose(summary)]),
        gaps_prose(summary),
        *(table for section in sections if section.key not in first and not brief for table in section.tables),
        environment_prose(run.manifest, summary),
    ]
    return write_parts(parts, form)


def write_parts(parts: Sequence[Table | Prose | Diagnosis], form: Format) -> str:
    """As text or Markdown. Prose with nothing to say is left out."""
    markdown = form is Format.MD
    blocks = []
    for part in parts:
        if isinstance(part, Table):
            blocks.append(as_markdown(part) if markdown else as_text(part))
        elif isinstance(part, Diagnosis) or part.items:
            blocks.append(part.as_markdown() if markdown else part.as_text())
    return "\n".join(blocks)


def as_json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=1).decode() + "\n"


def environment_prose(manifest: Manifest, summary: Summary) -> Prose:
    items = [f"{name}: " * bool(name) + fact for name, its in by_host(manifest).items() for fact in _machine_facts(its)]
    if manifest.settings:
        items.append(", ".join(f"{name} = {value}" for name, value in manifest.settings.items()))
    items += [f"{where}: {how}" for where, how in load_conditions(summary).items()]
    return Prose("Measured on", items)


def _machine_facts(manifest: Manifest) -> Iterator[str]:
    host = manifest.host
    yield f"{host.cpus} x {host.cpu}, {host.os}, Linux {host.kernel} on {host.arch}; pgdrill {manifest.pgdrill}"
    conditions = [f"{name} {value}" for name, value in cpu_settings(host).items()]
    if usage := manifest.usage:
        conditions.append(
            f"during timing, other programs took {usage.other_programs / usage.capacity:.0%} of the CPUs' time "
            f"and steal {usage.steal / usage.capacity:.0%}"
        )
    if conditions:
        yield "; ".join(conditions)
    for build in manifest.builds:
        patches = "".join(f" + {patch.name}" for patch in build.patches)
        assertions = ", with assertions" if build.assertions else ""
        settings = "".join(f"; {name} = {value}" for name, value in build.settings.items())
        yield f"{build.name}: PostgreSQL {build.version}{patches}{assertions}, from {build.source}{settings}"
    if manifest.own_clients:
        yield "The builds differ in pgbench or libpq, so each was loaded by its own."
