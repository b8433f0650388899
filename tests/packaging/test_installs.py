"""Installed outside the checkout, pgdrill does the same job."""

import json
import os
import subprocess
import sys
import zipfile

import pytest
from support.programs import ROOT

pytestmark = pytest.mark.compiles


def check(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    check(sys.executable, "-m", "build", "--outdir", folder, ROOT)  # by way of the sdist
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_scenarios_probes_patches_and_templates(wheel):
    tracked = check("git", "ls-files", "src/pgdrill", "scenarios", "probes", "patches", cwd=ROOT).splitlines()
    expected = {f"pgdrill/{name.removeprefix('src/pgdrill/')}" for name in tracked if (ROOT / name).is_file()}
    with zipfile.ZipFile(wheel) as archive:
        assert expected - set(archive.namelist()) == set()
    assert "pgdrill/probes/signals.bt" in expected


def test_a_git_url_gives_the_same_package(wheel, tmp_path):
    def contents(path):
        with zipfile.ZipFile(path) as archive:
            return {entry.filename: (entry.CRC, entry.external_attr) for entry in archive.infolist()}

    committed = tmp_path / "committed"  # the checkout may hold edits
    check("git", "init", "-q", committed)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", f"--git-dir={committed}/.git"]
    check(*git, f"--work-tree={ROOT}", "add", "--all")
    check(*git, "commit", "-qm", "all")
    check(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+file://{committed}")
    assert contents(tmp_path / wheel.name) == contents(wheel)


@pytest.mark.slow
@pytest.mark.tracing
def test_the_main_job_runs_from_an_install(wheel, tmp_path):
    programs = tmp_path / "venv" / "bin"
    check(sys.executable, "-m", "venv", tmp_path / "venv")
    check(programs / "pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", wheel)
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    argv = [programs / "pgdrill", "collect", "1x100", "--time", "1", "--allow-busy", "--out", "run", "--format", "json"]
    stock, nolock = json.loads(check(*argv, cwd=tmp_path, env=env))["results"]
    assert 95 <= round(stock["per_notify"]["sigusr1_sent"], 1) <= 100
    assert nolock["per_notify"]["syscalls"] > 100
    assert "SignalBackends" in (tmp_path / "run" / "flamegraphs" / "1x100.nolock.svg").read_text()
    assert (tmp_path / "run" / "report.html").exists()
    assert str(ROOT) not in (tmp_path / "run" / "commands.log").read_text()
