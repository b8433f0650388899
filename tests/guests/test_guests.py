"""pgdrill on other kernels, tools and processors, with each system's packaged server."""

import json
import shutil

import pytest
from support.guests import GUESTS, TOOLS, boot
from support.programs import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.tracing]

PACKAGED = "--build packaged=$(echo /usr/lib/postgresql/*) --timeout 600"
SCENARIO = """\
listeners 5 --channel jobs
measure pgbench -n -c 1 -f "$HERE/notify.sql"
"""


@pytest.fixture(scope="module", params=GUESTS)
def guest(request):
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        pytest.skip(f"{missing[0]} is not installed")
    with boot(request.param) as booted:
        booted.run(r"printf 'NOTIFY jobs;\n\\sleep 100 ms\n' >/tmp/notify.sql")
        yield booted


@pytest.fixture
def loaded(guest):
    guest.run((ROOT / "tests/guests/load.sh").read_text())
    yield
    guest.run("kill $(</tmp/pgbench.pid)")


def result_of(guest, command, folder):
    guest.run(f"cd /tmp; pgdrill {command} --out {folder}; test -s {folder}/report.html")
    (result,) = json.loads(guest.run(f"cat /tmp/{folder}/summary.json"))["results"]
    return result


def assert_known_counts(result):
    """Each listener gets one SIGUSR1, and sends itself one SIGURG. The server's other processes send a few too."""
    roles = [result["bill"]["roles"][role] for role in ("notifier", "listener")]
    assert result["kill_by_cause"]["notify"] == pytest.approx(5, rel=0.05)
    assert result["per_notify"]["sigusr1_sent"] == pytest.approx(5, rel=0.05)
    assert sum(role["costs"]["kill"] for role in roles) == pytest.approx(10, rel=0.1)
    assert sum(role["syscalls"]["kill"] for role in roles) == pytest.approx(10, rel=0.1)


def test_doctor_finds_nothing_wrong(guest):
    rows = json.loads(guest.run("pgdrill doctor --format json"))["tables"][0]["rows"]
    assert {row["works"] for row in rows} == {"yes"}


def test_an_attach_with_every_pass(guest, loaded):
    result = result_of(
        guest, "attach --dsn 'host=/tmp user=postgres' --passes all --probe AtCommit_Notify --time 50", "attach"
    )
    # Counts hold under emulation. Times do not: a sample can cost more there than the NOTIFY that it falls in.
    assert result["not_measured"].keys() <= {"CPU time per NOTIFY", "the disk of the WAL"}  # A guest has no disk.
    live = json.loads(guest.run("cat /tmp/attach/summary.json"))["live"]
    assert (live["host"]["cpu"]["quota"], live["host"]["memory"]["limit_bytes"]) == (4, 8 << 30)
    assert live["host"]["has_own_pressure"] and live["holder_time"]["running"] > 0
    assert_known_counts(result)
    assert [listener["channels"] for listener in result["listeners"]] == [["quiet", "jobs"]] * 5
    assert {listener["program"] for listener in result["listeners"]} == {"python3"}
    assert result["functions"][0]["roles"]["notifier"]["calls_per_notify"] == pytest.approx(1, rel=0.05)
    assert result["journey"]["followed"] > 10 * result["journey"]["unmatched"]
    assert "NotifyQueue" in [lock["name"] for lock in result["locks"]]
    warning_ids = {warning["id"] for warning in result["warnings"]}
    assert not {"no-frame-pointers", "broken-stacks", "bcc-disagrees"} & warning_ids
    assert ";AtCommit_Notify;" in guest.run("cat /tmp/attach/flamegraphs/attach.server.folded")


def test_a_short_collect(guest):
    guest.run(f"cd /tmp; cat >five.sh <<'END'\n{SCENARIO}END")
    result = result_of(
        guest, f"collect ./five.sh {PACKAGED} --time 1 --allow-busy --passes timing,signals,syscalls", "collect"
    )
    assert result["not_measured"].keys() == {f"{name} pass" for name in ("profile", "waits", "locks", "journey")}
    assert_known_counts(result)
    assert result["delivery"]["lost"] == 0 < result["delivery"]["received"]
    if guest.run("uname -r").startswith("6.1."):  # where a uretprobe spoils the stacks that others take
        result = result_of(guest, f"collect 100x1 {PACKAGED} --time 10 --passes waits", "queued")
        assert result["waits"]["lock_wait"]["count"]
        assert ";PreCommit_Notify;LockSharedObject;" in guest.run("cat /tmp/queued/flamegraphs/*.off-cpu.folded")
