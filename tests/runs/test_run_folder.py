"""A real run of each released format opens whole. A damaged one says what is wrong."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.programs import FIXTURES, pgdrill

from pgdrill.errors import PgdrillError
from pgdrill.instruments.registry import open_run
from pgdrill.runs.schema import FORMAT

RUNS = FIXTURES / "runs"
COLLECT = RUNS / f"format-{FORMAT}-collect"


def holds(new, old):
    """Tell whether `new` has all that `old` had. Wording may change."""
    if isinstance(old, dict):
        return all(key in new and (key in ("text", "not_measured") or holds(new[key], old[key])) for key in old)
    if isinstance(old, list):
        return len(new) >= len(old) and all(map(holds, new, old))
    return new == (pytest.approx(old) if isinstance(old, float) else old)


def correct_known_errors(released, current, kind):
    """Check the figures that format 1 came with wrong, and take them out of `released`."""
    for comparison in released["comparisons"]:
        base, other = (result["tps"]["mean"] for result in released["results"])
        assert comparison.pop("low") < other / base < comparison.pop("high")
        comparison["ratio"] = other / base
    if kind == "attach":  # all of the server's CPU time was put down to NOTIFY
        [result] = released["results"]
        whole = result["per_notify"].pop("cpu_us")
        assert whole / 2 < current["results"][0]["per_notify"]["cpu_us"] < whole
        for part in (result["bill"]["total"], *result["bill"]["roles"].values()):
            del part["costs"]["cpu_us"]


@pytest.mark.parametrize("kind", ["collect", "attach"])
@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_every_released_format_gives_the_results_that_it_gave(tmp_path, number, kind):
    copy = shutil.copytree(RUNS / f"format-{number}-{kind}", tmp_path / "run")
    released = json.loads((copy / "summary.json").read_text())
    assert open_run(copy).damage == []
    current = json.loads(pgdrill("summary", copy, "--format", "json").stdout)
    correct_known_errors(released, current, kind)
    assert holds(current, released)
    pgdrill("report", copy)
    assert "PostgresMain" in next((copy / "flamegraphs").glob("*.folded")).read_text()


@pytest.mark.parametrize("form", ["text", "md", "csv"])
def test_the_summary_in_each_format(form):
    text = pgdrill("summary", COLLECT, "--format", form).stdout
    assert "nolock" in text and "commit-lock" in text
    assert form != "text" or max(map(len, text.splitlines())) <= 80


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "manifest.json").write_text('{"format": 99, "all": "different"}')
    assert "has format 99" in pgdrill("summary", tmp_path, status=1).stderr


def test_a_folder_that_is_no_run(tmp_path):
    assert "no manifest.json" in pgdrill("summary", tmp_path, status=1).stderr


def test_a_measurement_cannot_name_a_file_outside_the_folder(tmp_path):
    copy = shutil.copytree(COLLECT, tmp_path / "run")
    path = next((copy / "measurements").glob("*.profile.json"))
    path.write_text(path.read_text().replace('"stacks/', '"../'))
    assert "outside itself" in pgdrill("summary", copy, status=1).stderr


@given(st.data())
def test_a_file_cut_short_is_reported_and_the_rest_is_kept(tmp_path_factory, data):
    copy = shutil.copytree(COLLECT, tmp_path_factory.mktemp("cut") / "run")
    path = data.draw(st.sampled_from([copy / "manifest.json", *sorted((copy / "measurements").iterdir())]))
    content = path.read_bytes().rstrip()
    path.write_bytes(content[: data.draw(st.integers(0, len(content) - 1))])
    if path.name == "manifest.json":
        with pytest.raises(PgdrillError, match="cut short"):
            open_run(copy)
    else:
        run = open_run(copy)
        assert [path.stem in notice.text for notice in run.damage] == [True]
        assert len(run.measurements) == len(run.manifest.measurements) - 1
