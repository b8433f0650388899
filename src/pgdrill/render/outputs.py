"""Everything in a run folder that is derived from its measurements."""

from pgdrill.analysis.results import Summary
from pgdrill.render.profile_files import write_profile_files
from pgdrill.render.report.page import report_page
from pgdrill.render.studies import study_charts, study_csvs
from pgdrill.render.summary import summary_text
from pgdrill.render.table import Format
from pgdrill.runs.files import write_file
from pgdrill.runs.reader import Run

REPORT = "report.html"


def write_outputs(run: Run, summary: Summary) -> None:
    """Make or remake them. The tables come first, so that they are there even if drawing fails."""
    write_file(run.path / "summary.txt", summary_text(run, summary, Format.TEXT))
    write_file(run.path / "summary.json", summary_text(run, summary, Format.JSON))
    for name, text in study_csvs(run, summary).items():
        write_file(run.path / name, text)
    charts = study_charts(run, summary)
    for chart in charts:
        for name, content in chart.files().items():
            write_file(run.path / name, content)
    write_file(run.path / REPORT, report_page(run, summary, charts))
    write_profile_files(run)
