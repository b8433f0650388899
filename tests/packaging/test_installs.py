"""Installed outside the checkout, pgdrill does the same job."""

import json
import os
import subprocess
import sys

import pytest
from support.programs import ROOT

pytestmark = [pytest.mark.compiles, pytest.mark.tracing]


def check(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    check(sys.executable, "-m", "build", "--outdir", folder / "dist", ROOT)  # by way of the sdist
    return next((folder / "dist").glob("*.whl"))


def git_url(_folder):
    return f"git+file://{ROOT}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_the_main_job_runs_from_an_install(tmp_path, package):
    programs = tmp_path / "venv" / "bin"
    check(sys.executable, "-m", "venv", tmp_path / "venv")
    check(programs / "pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", package(tmp_path))
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    argv = [programs / "pgdrill", "collect", "1x100", "--time", "1", "--out", "run", "--format", "json"]
    stock, nolock = json.loads(check(*argv, cwd=tmp_path, env=env))["results"]
    assert 95 <= round(stock["per_notify"]["sigusr1_sent"], 1) <= 100
    assert nolock["per_notify"]["syscalls"] > 100
    assert "SignalBackends" in (tmp_path / "run" / "flamegraphs" / "1x100.nolock.svg").read_text()
    assert (tmp_path / "run" / "report.html").exists()
    assert str(ROOT) not in (tmp_path / "run" / "commands.log").read_text()
