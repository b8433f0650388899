"""Everything in a run folder that is derived from its measurements."""

import itertools

from pgdrill.instruments.result import Summary
from pgdrill.output.benchmark.studies import study_charts, study_csvs
from pgdrill.output.profiles.files import write_profile_files
from pgdrill.output.report.page import report_page
from pgdrill.output.summary import summary_text
from pgdrill.runs.reader import Run
from pgdrill.tables import Format

REPORT = "report.html"


def write_outputs(run: Run, summary: Summary) -> None:
    """Make or remake them. The tables come first, so that they are there even if drawing fails."""
    run.write("summary.txt", summary_text(run, summary, Format.TEXT))
    run.write("summary.json", summary_text(run, summary, Format.JSON))
    for name, text in study_csvs(summary).items():
        run.write(name, text)
    charts = study_charts(summary)
    if summary.live and summary.live.looks > 1:
        from pgdrill.output.charts.timeline import timeline_chart

        charts.append(timeline_chart(summary.live.timeline))
    followed = [result for result in summary.results if result.journey]
    for _, results in itertools.groupby(followed, lambda result: (result.scenario, result.params)):
        from pgdrill.output.charts.journey import journey_chart

        charts.append(journey_chart(list(results)))
    for chart in charts:
        for name, content in chart.files().items():
            run.write(name, content)
    run.write(REPORT, report_page(run, summary, charts))
    write_profile_files(run, summary)
