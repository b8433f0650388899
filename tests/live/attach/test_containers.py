"""A server with pid and mount namespaces of its own, whose program is at a path that the host does not have."""

import pytest
from support.attach import attach, free_port, proxy, server, watch
from support.incidents import Stage
from support.programs import pgdrill

pytestmark = pytest.mark.tracing


@pytest.fixture(scope="module")
def contained():
    with server(contained=True, tcp=True) as target, Stage(target) as stage:
        stage.listeners("till", 20, "sold")
        stuck = stage.session("forgetful", "LISTEN quiet", "BEGIN")
        stage.load("shop", "NOTIFY sold", 1, "--rate=400")
        yield target, stuck.info.backend_pid


def test_it_is_traced_with_its_own_symbols_and_its_own_pids(contained, tmp_path):
    target, stuck = contained
    result = attach(target.dsn, tmp_path, seconds=6)
    assert result["kill_by_cause"]["notify"] == pytest.approx(21, rel=0.15)
    stacks = next(tmp_path.glob("stacks/*.cpu.folded")).read_text().splitlines()
    assert any(
        line.startswith("listener;") and ";PostgresMain;" in line and "ProcessNotifyInterrupt" in line
        for line in stacks
    )
    assert [who["application"] for who in result["channels"][0]["senders"]] == ["shop"]
    [stalled] = [finding for finding in result["findings"] if finding["id"] == "stalled-listener"]
    assert [who["pid"] for who in stalled["sessions"]] == [stuck]


def test_its_own_port_leads_to_it(contained, tmp_path):
    assert watch(f"{contained[0].dsn} host=127.0.0.1", tmp_path, "timing", seconds=1)["notifications_per_second"] > 0


def test_a_published_port_needs_the_right_pid(contained, tmp_path):
    target, port = contained[0], free_port()
    dsn = f"{target.dsn} host=127.0.0.1 port={port}"
    with proxy(target, ("127.0.0.1", port)), server() as other:
        for pid, cause in [(other.postmaster, "another server"), (target.process.pid, "not a PostgreSQL server")]:
            assert cause in pgdrill("attach", "--dsn", dsn, "--pid", pid, "--out", tmp_path / "no", status=1).stderr
        assert not (tmp_path / "no").exists()
        result = attach(dsn, tmp_path / "run", "--pid", target.postmaster, "--passes", "timing", seconds=1)
    assert result["notifications_per_second"] > 0
