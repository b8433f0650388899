"""`pgdrill watch` beside a server that has trouble, restarts, and fills its disk."""

import contextlib
import json
import shutil
import signal
import subprocess
import time
import urllib.parse
import urllib.request

import psutil
import pytest
from support import incidents
from support.attach import free_port, server
from support.incidents import Stage
from support.programs import PGDRILL, ROOT, eventually, pgdrill

from pgdrill.instruments.registry import open_run

pytestmark = pytest.mark.tracing


@pytest.fixture(scope="module")
def target():
    with server() as started:
        yield started


@contextlib.contextmanager
def watching(target, out, *options):
    argv = [*PGDRILL, "watch", "--dsn", target.dsn, "--out", out, *map(str, options)]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "Watching the server" in process.stderr.readline()
            yield process
            process.send_signal(signal.SIGTERM)
            stderr = process.communicate(timeout=60)[1]
            assert process.returncode == 0 and "Traceback" not in stderr, stderr
        finally:
            process.kill()


def reports(out):
    return sorted(path.parent for path in out.glob("incidents/*/report.html"))


def finding_ids(run):
    return {finding["id"] for finding in json.loads((run / "summary.json").read_text())["results"][0]["findings"]}


def test_a_burst_is_kept_with_what_came_before_and_tracing_has_a_budget(target, tmp_path):
    metrics, out = tmp_path / "pgdrill.prom", tmp_path / "out"
    with watching(target, out, "--metrics", metrics) as process:
        eventually(lambda: "pgdrill_up 1.0" in metrics.read_text())
        assert not psutil.Process(process.pid).children(), "no tracer runs between incidents"
        assert not psutil.Process(process.pid).net_connections("inet")
        assert "another pgdrill" in pgdrill("watch", "--dsn", target.dsn, "--out", out, status=1).stderr
        calm = time.time()
        with Stage(target) as stage:
            incidents.pileup(stage)
            first = min(eventually(lambda: list(out.glob("incidents/*"))))
        published = set()
        eventually(lambda: published.add(metrics.read_text()) or first in reports(out))
        assert len(published) > 2, "the metrics go on while an incident is recorded"
        eventually(lambda: "pgdrill_incidents_total 0.0" not in metrics.read_text())
    assert "commit-lock" in finding_ids(first) and '"vault"' in (first / "summary.txt").read_text()
    assert json.loads((first / "summary.json").read_text())["live"]["incident"]["context_start"] < calm - 2
    assert "bpftrace" in (first / "commands.log").read_text()
    assert open_run(first).manifest.complete
    subprocess.run(["promtool", "check", "metrics"], input=metrics.read_bytes(), check=True)

    kept = out / "incidents" / "keep-this"
    kept.mkdir()
    earlier = reports(out)  # On a busy host, one trouble may get another finding a moment later, and another incident.
    with Stage(target) as stage, watching(target, out, "--keep", "1kB"):
        incidents.deaf_listener(stage)
        eventually(lambda: reports(out) and reports(out)[-1] not in earlier)
    [second] = reports(out)
    assert "stalled-listener" in finding_ids(second) and kept.exists()
    assert (second / "commands.log").read_text() == "", "the budget outlasts a restart"


def test_it_outlives_a_crash_of_the_server_and_a_full_disk(target, tmp_path):
    metrics, out = tmp_path / "pgdrill.prom", tmp_path / "out"
    out.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20m", "tmpfs", out], check=True)
    try:
        with watching(target, out, "--metrics", metrics) as process:
            monitor = target.one("SELECT pid FROM pg_stat_activity WHERE application_name = 'pgdrill-monitor'")
            psutil.Process(monitor).kill()  # the server then restarts all of its processes
            assert "Trying again" in process.stderr.readline()
            eventually(lambda: "Watching the server again" in process.stderr.readline())
            with pytest.raises(OSError, match="No space"):
                (out / "ballast").write_bytes(bytes(21 << 20))
            with Stage(target) as stage:
                incidents.pileup(stage)
                assert "No space left on device" in process.stderr.readline()
                eventually(lambda: "pgdrill_record_failures_total 1.0" in metrics.read_text())
                (out / "ballast").unlink()
                run, *_ = eventually(lambda: reports(out), timeout=90)
            assert {"commit-lock", "nobody-listens"} <= finding_ids(run)
        assert min((out / "incidents").iterdir()) == run, "what could not be written leaves no folder"
    finally:
        subprocess.run(["umount", out], check=True)


def test_prometheus_scrapes_it_fires_the_alert_and_answers_the_dashboard(target, tmp_path):
    if not shutil.which("prometheus"):
        pytest.skip("prometheus is not installed")
    metrics_port, prometheus_port = free_port(), free_port()
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(ROOT / "deploy" / "alerts.yml")],
        "scrape_configs": [{"job_name": "pgdrill", "static_configs": [{"targets": [f"127.0.0.1:{metrics_port}"]}]}],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    argv = ["prometheus", f"--config.file={tmp_path}/config", f"--storage.tsdb.path={tmp_path}/data"]

    def ask(query):
        url = f"http://127.0.0.1:{prometheus_port}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        with contextlib.suppress(OSError):
            return json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url))["data"]["result"]

    with Stage(target) as stage, watching(target, tmp_path / "out", "--listen", f"127.0.0.1:{metrics_port}"):
        prometheus = subprocess.Popen(
            [*argv, f"--web.listen-address=127.0.0.1:{prometheus_port}"], stderr=subprocess.DEVNULL
        )
        stage.enter_context(prometheus)
        stage.callback(prometheus.kill)
        incidents.deaf_listener(stage)
        eventually(lambda: ask('ALERTS{alertname="NotifyWarning", id="stalled-listener", alertstate="firing"}'))
        for panel in json.loads((ROOT / "deploy" / "dashboard.json").read_text())["panels"]:
            query = panel["targets"][0]["expr"].replace("$instance", f"127.0.0.1:{metrics_port}")
            eventually(lambda query=query: ask(query), timeout=10)
