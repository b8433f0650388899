"""`pgdrill scaling` and `pgdrill report`, on made-up runs."""

import csv
import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from support.made_up_runs import add_blocks, add_stacks, made_up_run, ping_pong, steady
from support.programs import pgdrill, pgdrill_process

from pgdrill.instruments.registry import open_run
from pgdrill.output.benchmark.sections import study_tables
from pgdrill.summaries import summarize

SLOPES = {"stock": 4, "=fast": 1, "_slow$": 8}


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def svg_text(path):
    return " ".join(ElementTree.parse(path).getroot().itertext())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    with made_up_run(folder, builds=list(SLOPES)) as writer:
        for idle in (0, 50, 98, 100, 110):
            medians = {build: 80.5 + slope * (idle + 2) for build, slope in SLOPES.items()}
            loads = {build: [ping_pong([us - 5, us, us + 5] * 10 + [9005])] * 2 for build, us in medians.items()}
            add_blocks(writer, "any-name", {"idle": str(idle), "step": "10"}, loads)
        for clients in (16, 1, 2):
            loads = {build: steady(*(clients * rate for rate in (90, 100, 110))) for build in SLOPES}
            loads["=fast"] = steady(*(clients * rate for rate in (180, 200, 220)))
            add_blocks(writer, "connections", {"clients": str(clients), "fixed": "x"}, loads)
        add_stacks(writer, "connections", "stock", {"notifier;f": 5}, params={"clients": "1", "fixed": "x"})
    return folder


@pytest.fixture(scope="module")
def reported(run):
    assert pgdrill("report", run).stdout == f"{run}/report.html\n"
    return run


def fits(source, *options):
    return json.loads(pgdrill("scaling", source, "--format", "json", *options).stdout)["fits"]


def test_a_runs_fit_counts_the_two_players(run):
    assert [(fit["build"], fit["slope_us"], fit["intercept_ms"], fit["r2"], fit["points"]) for fit in fits(run)] == [
        (build, pytest.approx(slope), pytest.approx(0.0805), pytest.approx(1), 3) for build, slope in SLOPES.items()
    ]
    assert fits(run, "--min-connections", "0")[0]["points"] == 5


def test_a_runs_csv_gives_the_same_fit(reported):
    path = reported / "tables/any-name.step=10.latency.csv"
    assert path.read_text().startswith("connections,min_ms,q1_ms,median_ms,q3_ms,max_ms,avg_ms,stddev_ms,version\n")
    piped = json.loads(pgdrill_process("scaling", "-", "--format", "json", input=path.read_text()).stdout)
    assert [fit["slope_us"] for fit in piped["fits"]] == pytest.approx(list(SLOPES.values()))
    assert {row["version"] for row in rows(path)} == {"stock", "'=fast", "_slow$"}


def test_the_tail_stands_beside_the_filtered_maximum(reported):
    first = rows(reported / "tables/any-name.step=10.latency.quartiles.csv")[0]
    assert (first["max_ms"], first["outliers"], first["unfiltered_max_ms"]) == ("0.0935", "2", "9.005")
    trips = rows(reported / "tables/any-name.step=10.latency.round-trips.csv")[0]
    assert float(trips["round_trips_per_sec"]) == pytest.approx(31e6 / (30 * 88.5 + 9005))


def test_charts_for_all_builds_and_each_pair(reported):
    stems = ["connections.sweep", *(f"any-name.step=10.latency{end}" for end in ("", "-1", "-2"))]
    charts = reported / "charts"
    assert {path.name for path in charts.iterdir()} == {f"{stem}.{kind}" for stem in stems for kind in ("svg", "png")}
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in charts.glob("*.png"))
    pair = svg_text(charts / f"{stems[-1]}.svg")
    assert "=fast: 1.000" in pair
    assert "_slow$: 8.000" in pair
    assert "stock" not in pair


def test_a_sweeps_two_tables(reported):
    compared = rows(reported / "tables/connections.sweep-=fast.csv")
    assert [row["clients"] for row in compared] == ["1", "2", "16"]
    figures = [float(compared[1][key]) for key in ("base_tps", "other_tps", "difference_percent", "base_stddev")]
    assert figures == pytest.approx([200, 400, 100, 20])
    last = rows(reported / "tables/connections.sweep.csv")[2]
    assert [float(value) for value in list(last.values())[1:]] == pytest.approx([16, 3, 1440, 1760, 1600, 160])


def test_report_remakes_the_summary_and_the_profiles(reported):
    assert json.loads((reported / "summary.json").read_text())["format"] == 1
    assert "line fitted to the median" in (reported / "summary.txt").read_text()
    assert list((reported / "flamegraphs").glob("*.folded"))


def test_a_plain_run_has_no_study_and_loads_no_matplotlib(tmp_path):
    with made_up_run(tmp_path) as writer:
        add_blocks(writer, "idle-listeners", {"idle": "5"}, {"stock": steady(9, 10), "nolock": steady(10, 9)})
    assert study_tables(summarize(open_run(tmp_path))) == []
    assert "no ping-pong timings" in pgdrill("scaling", tmp_path, status=1).stderr
    command = [sys.executable, "-X", "importtime", "-m", "pgdrill", "report", tmp_path]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert ("jinja2" in imports, "matplotlib" in imports) == (True, False)


def test_nothing_to_fit_is_a_failure_with_null_numbers(run):
    done = pgdrill("scaling", run, "--min-connections", "5000", "--format", "json", status=1)
    assert {fit["slope_us"] for fit in json.loads(done.stdout)["fits"]} == {None}


def test_out_never_overwrites_the_input(tmp_path):
    source = tmp_path / "tables/latency.csv"
    source.parent.mkdir()
    text = "connections,min_ms,q1_ms,median_ms,q3_ms,max_ms,avg_ms,stddev_ms,version,my notes\n"
    text += "".join(f"{n},0,1,{n / 100},20,30,5,1,HEAD,keep\n" for n in range(100, 1001, 10))
    source.write_text(text)
    assert "10.000" in pgdrill("scaling", source, "--out", tmp_path).stdout
    assert source.read_text() == text
    assert "HEAD: 10.000" in svg_text(tmp_path / "charts/latency.svg")


@pytest.mark.parametrize(
    ("content", "message"), [(None, "not UTF-8 text"), ("y\n" * 300_000, "past the limit")], ids=["endless", "long"]
)
def test_scaling_refuses_input_past_its_limit(tmp_path, content, message):
    if content:
        (tmp_path / "long.csv").write_text(content)
    assert message in pgdrill("scaling", tmp_path / "long.csv" if content else "/dev/zero", status=1).stderr
