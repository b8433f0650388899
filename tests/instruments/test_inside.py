"""The journey, locks, probed functions and lines, on a build with a known delay in one of three places.

The delay spins by the clock, so it is a lower bound on any host. benchmarks/known_delays.py checks the upper bounds.
"""

import json
import re

import pytest
from playwright.sync_api import expect
from support.attach import listeners, load, server
from support.collect import workbench
from support.programs import FIXTURES, pgdrill

pytestmark = pytest.mark.tracing
compiles = pytest.mark.compiles

PATCH, DELAY = FIXTURES / "delays.patch", 200
PLACES = {"signal": "the signal loop", "read": "reading the queue", "lock": "writing the queue"}
# The second statement keeps the notifier busy while the listener reads, so that no delivery queues behind another.
LOAD = "NOTIFY channel_1;\nSELECT count(*) FROM generate_series(1, 4000);"


def results_of(run):
    return {result["build"]: result for result in json.loads((run / "summary.json").read_text())["results"]}


def stages(result):
    return {stage["name"]: stage["mean_us"] for stage in result["journey"]["stages"]}


@pytest.fixture(scope="module")
def delayed(tmp_path_factory):
    with workbench(tmp_path_factory.mktemp("inside")) as bench:
        builds = [f"--build={place}={PATCH}" for place in PLACES]
        settings = [f"--set={place}:cluster_name={place}" for place in PLACES]
        scenario = bench.scenario('listeners 1\nmeasure pgbench -n -f "$HERE/load.sql"', load=LOAD)
        words = [scenario, *builds, *settings, "--probe=AtCommit_Notify", "--probe=asyncQueueAddEntries"]
        bench.collect(*words, builds=(), passes="locks,journey", time=2)
        yield bench.out


@compiles
@pytest.mark.parametrize("place", PLACES)
def test_a_delay_is_in_its_stage(delayed, place):
    """A listener that is late from the last notification may read this one in the middle of its delay."""
    assert stages(results_of(delayed)[place])[PLACES[place]] >= DELAY / 2


@compiles
def test_a_delay_is_in_its_lock_and_its_function(delayed):
    results = results_of(delayed)
    [queue_lock] = [lock for lock in results["lock"]["locks"] if lock["name"] == "NotifyQueue"]
    [writer] = [caller for caller in queue_lock["callers"] if caller["caller"] == "PreCommit_Notify"]
    assert writer["role"] == "notifier"
    assert writer["acquires_per_notify"] == pytest.approx(1, rel=0.1)
    assert writer["hold_us"] >= 0.9 * DELAY
    # Both statements commit, and only one of the two calls signals.
    signalling = results["signal"]["functions"][0]["roles"]["notifier"]
    assert signalling["calls_per_notify"] == pytest.approx(2, rel=0.1)
    assert signalling["mean_us"] >= 0.9 * DELAY / 2
    static = results["read"]["functions"][1]
    assert static["calls_per_notify"] == pytest.approx(1, rel=0.1)
    assert static["probe_us"] > 0


@compiles
def test_a_spin_is_on_its_own_line_and_shifted_lines_are_matched(tmp_path, visit):
    """With 20 listeners, the spin and the call of kill() both take enough of the time to be sampled on any host."""
    with workbench(tmp_path) as bench:
        scenario = bench.scenario('listeners 20\nmeasure pgbench -n -f "$HERE/load.sql"', load="NOTIFY channel_1;")
        builds = ["--build=stock", f"--build=shifted={PATCH}", f"--build=spins={PATCH}"]
        bench.collect(scenario, *builds, "--set=spins:cluster_name=signal", builds=(), passes="profile", time=5)

    def rows(verb, build):
        done = pgdrill(verb, bench.out, "--build", build, "--lines", "--limit=0", "--format=json")
        return json.loads(done.stdout)["tables"][0]["rows"]

    hottest = rows("top", "spins")[0]
    assert (hottest["file"], hottest["source"]) == ("src/backend/commands/async.c", 'SPIN("signal");')
    new = rows("diff", "spins")[0]
    assert (new["source"], new["verdict"], new["line_before"]) == ('SPIN("signal");', "new", None)
    [kill] = [row for row in rows("diff", "shifted") if "SendProcSignal(pid" in row["source"]]
    assert kill["line"] > kill["line_before"]

    page = visit(f"{(bench.out / 'report.html').as_uri()}#stacks?build=spins&search=SignalBackends")
    expect(page.locator("#found")).to_contain_text("Matched")
    page.locator("#search").press("Enter")
    expect(page.locator("#source tr.hot", has_text='SPIN("signal");')).to_be_visible()


@compiles
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("SignalBackends", "inlined.*AtCommit_Notify"),
        ("PreComit_Notify", "Did you mean PreCommit_Notify"),
        ("zzz", "no function"),
    ],
)
def test_a_function_that_cannot_be_probed_is_explained(tmp_path, name, message):
    done = pgdrill("collect", "1x1", "--build=stock", "--probe", name, "--out", tmp_path / "run", status=2)
    assert re.search(message, done.stderr)


def test_a_name_is_never_code():
    assert "one C function" in pgdrill("collect", "--probe", 'main { system("id"); } //', status=2).stderr


@pytest.fixture(scope="module")
def stripped(tmp_path_factory):
    with workbench(tmp_path_factory.mktemp("stripped")) as bench:
        bench.collect("1x100", "100x1", passes="locks,journey", time=4)
        yield bench.out, json.loads((bench.out / "summary.json").read_text())["results"]


def test_journeys_and_locks_are_followed_on_a_stripped_server(stripped):
    for result in stripped[1]:
        assert result["journey"]["followed"] > result["journey"]["unmatched"]
        assert {"NotifyQueue", "ProcArray", "WALInsert"} <= {lock["name"] for lock in result["locks"]}


def test_the_commit_lock_is_handed_on_only_among_several_notifiers(stripped):
    fan_out, crowd = (result["waits"]["lock_time"] for result in stripped[1])
    assert fan_out["handing_on"] == 0 < crowd["handing_on"]
    for time in (fan_out, crowd):
        assert 0 < time["held"] + time["handing_on"] + time["idle"] <= 1.03 * time["window"]


def test_a_timeline_has_an_arrow_from_each_commit_to_its_deliveries(stripped):
    events = json.loads(pgdrill("timeline", stripped[0], "--scenario=1x100").stdout)["traceEvents"]
    starts, ends = ({event["id"]: event for event in events if event["ph"] == phase} for phase in "sf")
    assert starts.keys() == ends.keys() and len({event["tid"] for event in ends.values()}) == 100
    assert all(starts[key]["ts"] < ends[key]["ts"] for key in starts)
    assert "holding the commit lock" in {event["name"] for event in events}
    assert "journey" in pgdrill("timeline", FIXTURES / "runs" / "format-1-collect", status=1).stderr


@compiles
def test_sleeps_on_an_lwlock_keep_their_callers(tmp_path):
    """With no commit lock, the notifiers queue for the LWLock that is held during the spin."""
    with workbench(tmp_path) as bench:
        build = [f"--build=spins=nolock+{PATCH}", "--set=cluster_name=lock"]
        bench.collect("100x1", *build, builds=(), passes="waits", time=4)
        assert "CommitTransaction" in pgdrill("tree", bench.out, "--off-cpu", "--callers=LWLockAcquire").stdout


def test_a_live_server_is_followed_and_spared_a_hot_probe(tmp_path, monkeypatch):
    """The limit is lowered, so that any host can reach it."""
    monkeypatch.setattr("pgdrill.live.attach.run.MAX_CALLS_A_SECOND", 500)
    with server() as target, listeners(target, 2), load(target, "NOTIFY channel", 1, "--rate=500"):
        probes = ["--probe=LWLockRelease", "--probe=InitPostgres"]
        words = ["--dsn", target.dsn, "--time=3", "--passes=journey", *probes, "--out", tmp_path / "run"]
        [result] = json.loads(pgdrill("attach", *words, "--format=json").stdout)["results"]
    assert "too hot" in result["not_measured"]["--probe LWLockRelease"]
    assert [function["name"] for function in result["functions"]] == ["InitPostgres"]
    assert (len(result["journey"]["stages"]), result["journey"]["total_us"]) == (7, None)


def test_lwlock_waits_are_named_in_a_window_of_their_own(stripped):
    crowd = stripped[1][1]
    assert "lwlock-waits" in crowd["passes"]
    [window] = stripped[0].glob("measurements/100x1.*.lwlock-waits.json")
    capture = json.loads(window.read_text())
    waits = sum(use["waits"] for use in capture["readings"][0]["uses"] if use["name"] == "LockManager")
    [lock] = [lock for lock in crowd["locks"] if lock["name"] == "LockManager"]
    assert lock["waits_per_notify"] == pytest.approx(waits / capture["load"]["notifications"])
    assert capture["readings"][0]["uses"] and lock["acquires_per_notify"] > 1
    assert not any(use["name"].startswith("tranche") for use in capture["readings"][0]["uses"])
