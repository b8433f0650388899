"""`collect --hosts`, over real sshd."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest
from support.hosts import farm
from support.programs import PGDRILL, eventually, pgdrill, system_prefix

from pgdrill.instruments.registry import open_run

pytestmark = [pytest.mark.slow, pytest.mark.tracing]

HOSTS = ("alpha", "beta", "gamma")
SCENARIO = '# Odd {{ text }}.\nlisteners 2\nmeasure pgbench -n -f "$HERE/it\'s {{ 1 }}.sql"\n'


@pytest.fixture(scope="module")
def hosts():
    if not shutil.which("sshd", path="/usr/sbin"):
        pytest.skip("sshd is not installed")
    with farm(*HOSTS) as test_farm:
        yield test_farm


def start(hosts, names, folder, *arguments):
    builds = [f"--build={name}={system_prefix()}" for name in ("one", "two")]
    argv = [*hosts.inside, *PGDRILL, "collect", *arguments, *builds, "--allow-busy"]
    argv += ["--hosts", hosts.inventory(*names), "--out", "run"]
    env = {**os.environ, "ANSIBLE_HOME": str(hosts.folder / "ansible-home")}
    return subprocess.Popen(argv, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(run, status):
    out, err = run.communicate(timeout=900)
    assert run.returncode == status and "Traceback" not in err, err
    return out, err


def while_running(run, condition):
    eventually(lambda: condition() or run.poll() is not None, 600)
    assert run.poll() is None, run.stderr.read()


def measured(hosts, name):
    return sorted(hosts.home(name).glob(".cache/pgdrill-hosts/*/run/measurements/*block*.json"))


def summary(folder):
    return json.loads((folder / "run/summary.json").read_text())


def test_a_host_that_dies_costs_only_its_part_and_resumes_to_a_whole_report(hosts, tmp_path):
    (tmp_path / "custom.sh").write_text(SCENARIO)
    (tmp_path / "it's {{ 1 }}.sql").write_text("NOTIFY channel_1;\n")
    arguments = ["./custom.sh", "--time=4", "--passes=timing,profile", "--set=two:work_mem=5MB", "--pin=none"]
    with start(hosts, HOSTS, tmp_path, *arguments) as run:
        while_running(run, lambda: measured(hosts, "beta"))
        before = measured(hosts, "beta")[0]
        name, content = before.name, before.read_bytes()
        hosts.kill("beta")
        _, stderr = finish(run, 1)
    assert "pgdrill: beta: it could not be reached, or was lost" in stderr and "--resume" in stderr
    partial = summary(tmp_path)
    assert [comparison["params"] for comparison in partial["comparisons"]] == [{"host": "alpha"}, {"host": "gamma"}]
    assert "incomplete-run" in [warning["id"] for warning in partial["warnings"]]

    hosts.start("beta")
    out, stderr = finish(start(hosts, HOSTS, tmp_path, *arguments, "--resume"), 0)
    whole = summary(tmp_path)
    assert "alpha: measuring" not in stderr and "Throughput by host" in out
    assert (tmp_path / "run/hosts/beta/measurements" / name).read_bytes() == content
    assert whole["hosts"] == [comparison["params"]["host"] for comparison in whole["comparisons"]] == list(HOSTS)
    assert whole["comparisons"][0]["ratio"] == partial["comparisons"][0]["ratio"]
    assert all(result["delivery"]["lost"] == 0 and result["profile"]["samples"] for result in whole["results"])
    assert open_run(tmp_path / "run").manifest.complete and not measured(hosts, "beta")
    alone = json.loads(pgdrill("summary", tmp_path / "run/hosts/gamma", "--format=json").stdout)
    assert alone["comparisons"][0]["ratio"] == whole["comparisons"][2]["ratio"]
    assert "Host gamma" in (tmp_path / "run/report.html").read_text()
    assert "PostgresMain" in pgdrill("tree", tmp_path / "run", "--param=host=beta", "--build=one").stdout

    (tmp_path / "it's {{ 1 }}.sql").write_text("NOTIFY other;\n")
    assert "cannot resume" in finish(start(hosts, HOSTS, tmp_path, *arguments, "--resume"), 1)[1]


def test_shared_scenarios_go_to_another_host_when_their_host_is_gone(hosts, tmp_path):
    arguments = ["1x1", "insert-notify", "--share", "--quick", "--passes=timing"]
    hosts.kill("gamma")
    assert "gamma: it could not be reached" in finish(start(hosts, ["alpha", "gamma"], tmp_path, *arguments), 1)[1]
    hosts.start("gamma")
    finish(start(hosts, ["alpha"], tmp_path, *arguments, "--resume"), 0)
    places = [(comparison["scenario"], comparison["params"]["host"]) for comparison in summary(tmp_path)["comparisons"]]
    assert places == [("1x1", "alpha"), ("insert-notify", "alpha")]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_running_there(hosts, tmp_path, stop):
    idle, old = hosts.pids("alpha"), measured(hosts, "alpha")
    with start(hosts, ["alpha"], tmp_path, "1x1", "--time=600", "--passes=timing", "--precision=0.001") as run:
        while_running(run, lambda: measured(hosts, "alpha") != old)
        run.send_signal(stop)
        _, stderr = finish(run, -stop)
    if stop == signal.SIGINT:  # The host has confirmed that the job is over.
        assert "Stopping alpha" in stderr and "did not answer" not in stderr
    eventually(lambda: set(hosts.pids("alpha")) <= set(idle))


def test_a_host_without_python_is_quoted(hosts, tmp_path):
    inventory = hosts.inventory("beta")
    inventory.write_text(f"{inventory.read_text()}ansible_python_interpreter=/no/python3\n")
    argv = [*hosts.inside, *PGDRILL, "collect", "1x1", f"--build=a={system_prefix()}", "--hosts", inventory]
    env = {**os.environ, "ANSIBLE_HOME": str(hosts.folder / "ansible-home")}
    done = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 1 and re.search("The host said: .*/no/python3: (not found|No such file)", done.stderr)
