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
    with farm(*HOSTS) as made:
        yield made


def start(hosts, names, folder, *words):
    builds = [f"--build={name}={system_prefix()}" for name in ("one", "two")]
    argv = [
        *hosts.inside,
        *PGDRILL,
        "collect",
        *words,
        *builds,
        "--allow-busy",
        "--hosts",
        hosts.inventory(*names),
        "--out",
        "run",
    ]
    env = {**os.environ, "ANSIBLE_HOME": str(hosts.folder / "ansible-home")}
    return subprocess.Popen(argv, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def ended(run, status):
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
    (tmp_path / "mine.sh").write_text(SCENARIO)
    (tmp_path / "it's {{ 1 }}.sql").write_text("NOTIFY channel_1;\n")
    words = ["./mine.sh", "--time=4", "--passes=timing,profile", "--set=two:work_mem=5MB", "--pin=none"]
    with start(hosts, HOSTS, tmp_path, *words) as run:
        while_running(run, lambda: measured(hosts, "beta"))
        before = measured(hosts, "beta")[0]
        name, content = before.name, before.read_bytes()
        hosts.kill("beta")
        _, said = ended(run, 1)
    assert "pgdrill: beta: it could not be reached, or was lost" in said and "--resume" in said
    partial = summary(tmp_path)
    assert [one["params"] for one in partial["comparisons"]] == [{"host": "alpha"}, {"host": "gamma"}]
    assert "incomplete-run" in [one["id"] for one in partial["warnings"]]

    hosts.start("beta")
    out, said = ended(start(hosts, HOSTS, tmp_path, *words, "--resume"), 0)
    whole = summary(tmp_path)
    assert "alpha: measuring" not in said and "Throughput by host" in out
    assert (tmp_path / "run/hosts/beta/measurements" / name).read_bytes() == content
    assert whole["hosts"] == [one["params"]["host"] for one in whole["comparisons"]] == list(HOSTS)
    assert whole["comparisons"][0]["ratio"] == partial["comparisons"][0]["ratio"]
    assert all(one["delivery"]["lost"] == 0 and one["profile"]["samples"] for one in whole["results"])
    assert open_run(tmp_path / "run").manifest.complete and not measured(hosts, "beta")
    alone = json.loads(pgdrill("summary", tmp_path / "run/hosts/gamma", "--format=json").stdout)
    assert alone["comparisons"][0]["ratio"] == whole["comparisons"][2]["ratio"]
    assert "Host gamma" in (tmp_path / "run/report.html").read_text()
    assert "PostgresMain" in pgdrill("tree", tmp_path / "run", "--param=host=beta", "--build=one").stdout

    (tmp_path / "it's {{ 1 }}.sql").write_text("NOTIFY other;\n")
    assert "cannot resume" in ended(start(hosts, HOSTS, tmp_path, *words, "--resume"), 1)[1]


def test_shared_scenarios_go_to_another_host_when_theirs_is_gone(hosts, tmp_path):
    words = ["1x1", "insert-notify", "--share", "--quick", "--passes=timing"]
    hosts.kill("gamma")
    assert "gamma: it could not be reached" in ended(start(hosts, ["alpha", "gamma"], tmp_path, *words), 1)[1]
    hosts.start("gamma")
    ended(start(hosts, ["alpha"], tmp_path, *words, "--resume"), 0)
    places = [(one["scenario"], one["params"]["host"]) for one in summary(tmp_path)["comparisons"]]
    assert places == [("1x1", "alpha"), ("insert-notify", "alpha")]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_running_there(hosts, tmp_path, stop):
    idle, old = hosts.pids("alpha"), measured(hosts, "alpha")
    with start(hosts, ["alpha"], tmp_path, "1x1", "--time=600", "--passes=timing", "--precision=0.001") as run:
        while_running(run, lambda: measured(hosts, "alpha") != old)
        run.send_signal(stop)
        _, said = ended(run, -stop)
    if stop == signal.SIGINT:  # pgdrill has had the host's word that the job is over
        assert "Stopping alpha" in said and "did not answer" not in said
    eventually(lambda: set(hosts.pids("alpha")) <= set(idle))


def test_a_host_without_python_is_quoted(hosts, tmp_path):
    inventory = hosts.inventory("beta")
    inventory.write_text(f"{inventory.read_text()}ansible_python_interpreter=/no/python3\n")
    argv = [*hosts.inside, *PGDRILL, "collect", "1x1", f"--build=a={system_prefix()}", "--hosts", inventory]
    env = {**os.environ, "ANSIBLE_HOME": str(hosts.folder / "ansible-home")}
    done = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 1 and re.search("The host said: .*/no/python3: (not found|No such file)", done.stderr)
