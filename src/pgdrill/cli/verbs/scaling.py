import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pgdrill.cli.options import FormatOption
from pgdrill.errors import PgdrillError
from pgdrill.system.progress import say, warn
from pgdrill.tables import Format

_SOURCE_HELP = "A run with ping-pong timings, or pg-bench-listen-notify's CSV, gzipped or not (-: standard input)."


def scaling(
    source: Annotated[Path, Argument(metavar="RUN|CSV", help=_SOURCE_HELP)],
    min_connections: Annotated[
        int, Option(min=0, metavar="N", help="Fit the line from this many connections up.")
    ] = 100,
    form: FormatOption = Format.TEXT,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Also write the candlestick charts and CSV files here.")
    ] = None,
) -> None:
    """Fit ping-pong latency to the number of connections: what does one more idle listener cost?"""
    from pgdrill.benchmark.studies.latency import ping_pong_studies
    from pgdrill.benchmark.studies.latency_csv import MAX_BYTES, read_latency_csv
    from pgdrill.benchmark.studies.scaling import fit_study
    from pgdrill.instruments.registry import open_run
    from pgdrill.output.benchmark.scaling import scaling_charts, scaling_csvs, scaling_text
    from pgdrill.runs.files import write_file

    if str(source) == "-":
        studies = [read_latency_csv(sys.stdin.buffer.read(MAX_BYTES + 1), "standard input")]
    elif source.is_dir():
        run = open_run(source)
        for notice in run.warnings:
            warn(notice.text)
        studies = ping_pong_studies(run)
        if not studies:
            raise PgdrillError(f"{source} has no ping-pong timings: `pgdrill collect idle-listeners` measures them")
    else:
        with source.open("rb") as file:
            studies = [read_latency_csv(file.read(MAX_BYTES + 1), str(source))]

    results = [fit_study(study, min_connections) for study in studies]
    if out:
        for result in results:
            files = {name: content for chart in scaling_charts(result) for name, content in chart.files().items()}
            for name, content in (files | scaling_csvs(result)).items():
                if (out / name).resolve() != source.resolve():
                    write_file(out / name, content)
        say(f"Wrote {out / 'charts'} and {out / 'tables'}")
    sys.stdout.write(scaling_text(results, form))
    # Text and Markdown carry the warnings under the table, where a terminal shows them already.
    if form in (Format.CSV, Format.JSON) or not sys.stdout.isatty():
        for result in results:
            for notice in result.warnings:
                warn(notice.text)
    if not any(fit.line for result in results for fit in result.fits):
        raise PgdrillError(f"no line could be fitted from {min_connections:,} connections up")
