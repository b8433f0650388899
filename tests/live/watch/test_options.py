import shlex
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.programs import ROOT, pgdrill

from pgdrill.live.watch.incidents import parse_size

UNITS = {"": 1, "B": 1, "kB": 1000, "M": 10**6, "MB": 10**6, "MiB": 2**20, "gb": 10**9, "GiB": 2**30}


@given(st.integers(1, 10**6), st.sampled_from(list(UNITS)), st.sampled_from(["", " "]))
def test_sizes(number, unit, space):
    assert parse_size(f"{number}{space}{unit}") == number * UNITS[unit]


@pytest.mark.parametrize(
    "options",
    [["--keep", "lots"], ["--keep", "0"], ["--listen", "9477"], ["--listen", "127.0.0.1:0"], ["--time", "nan"]],
)
def test_wrong_usage_is_refused_before_anything_is_made(tmp_path, options):
    assert (
        options[0]
        in pgdrill("watch", "--dsn", f"host={tmp_path}", "--out", tmp_path / "out", *options, status=2).stderr
    )
    assert not (tmp_path / "out").exists()


def test_the_units_command_gets_as_far_as_connecting(tmp_path):
    unit = (ROOT / "deploy" / "pgdrill-watch.service").read_text().replace("\\\n", "")
    [line] = [line for line in unit.splitlines() if line.startswith("ExecStart=")]
    words = shlex.split(line.replace("/var/lib", str(tmp_path)).replace("--os-user postgres", ""))[1:]
    assert "cannot connect" in pgdrill(*words, "--dsn", f"host={tmp_path}", status=1).stderr


def test_each_alert_fires_on_its_own_cause():
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    done = subprocess.run(
        ["promtool", "test", "rules", ROOT / "tests/live/watch/alerts_test.yml"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
