"""Everything in a run folder that is derived from its measurements."""

from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.instruments.journey.summary import JOURNEY
from pgdrill.instruments.tables import by_workload
from pgdrill.output.benchmark.studies import study_charts, study_csvs
from pgdrill.output.profiles.files import write_profile_files
from pgdrill.output.report.page import report_page
from pgdrill.output.summary import summary_text
from pgdrill.runs.reader import Run
from pgdrill.summaries import Summary
from pgdrill.tables import Format

REPORT = "report.html"


def write_outputs(run: Run, summary: Summary) -> None:
    """Make or remake them. The tables come first, so that they are there even if drawing fails."""
    run.write("summary.txt", summary_text(run, summary, Format.TEXT))
    run.write("summary.json", summary_text(run, summary, Format.JSON))
    charts = []
    if isinstance(summary, BenchmarkSummary):
        for name, text in study_csvs(summary).items():
            run.write(name, text)
        charts += study_charts(summary)
    elif summary.view.looks > 1:
        from pgdrill.output.charts.timeline import timeline_chart

        charts.append(timeline_chart(summary.view.timeline))
    for _, results in by_workload(result for result in summary.results if result.part(JOURNEY)):
        from pgdrill.output.charts.journey import journey_chart

        charts.append(journey_chart(results))
    for chart in charts:
        for name, content in chart.files().items():
            run.write(name, content)
    run.write(REPORT, report_page(run, summary, charts))
    write_profile_files(run, summary)
