"""A cause on the host comes before the queue that it makes at the commit lock, and has a fix of its own."""

import json

import pytest
from support.programs import pgdrill
from support.recordings import CAUSES, RECORDINGS, drop_readings, edit_readings, results_of, unpack

WITH_THE_HOST = [name for name in CAUSES if not name.endswith("by-sql")]


def summary_of(run):
    return json.loads(pgdrill("summary", run, "--format", "json").stdout)


def harmful(run):
    [result] = results_of(run)
    return [finding for finding in result["findings"] if finding["severity"] != "info"]


def chain(run):
    return [(finding["id"], finding["amplifies"]) for finding in harmful(run)]


def edit_host(run, change):
    edit_readings(run, "host", lambda reading: [change(sample) for sample in reading["samples"]])


@pytest.mark.parametrize("name", CAUSES)
def test_the_cause_comes_first_and_the_lock_amplifies_it(recorded, name):
    assert chain(recorded(name)) == [(CAUSES[name], None), ("commit-lock", CAUSES[name])]
    assert summary_of(recorded(name))["answer"]["text"].startswith("This server is slowed by something other")


@pytest.mark.parametrize("name", WITH_THE_HOST)
def test_the_cause_is_found_without_the_probe_of_the_lock_as_a_watch_must(tmp_path, name):
    drop_readings(run := unpack(name, tmp_path), "commit-lock")
    assert chain(run) == [(CAUSES[name], None), ("commit-lock", CAUSES[name])]
    assert summary_of(run)["live"]["holder_time"] is None


@pytest.mark.slow
@pytest.mark.tracing
@pytest.mark.parametrize("name", ["neighbour", "slow-disk", "little-memory"])
def test_a_new_recording_has_the_same_cause(tmp_path, name):
    """test_findings.py records those again that name an application."""
    RECORDINGS[name].record(tmp_path / "run")
    assert CAUSES[name] in [finding["id"] for finding in harmful(tmp_path / "run")]


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("cpu-quota", "throttled"),
        ("neighbour", "waiting_for_cpu"),
        ("heavy-queries", "waiting_for_cpu"),
        ("connection-storm", "waiting_for_cpu"),
        ("slow-disk", "flushing"),
        ("pileup", "flushing"),
    ],
)
def test_the_holders_time_goes_mostly_to_the_cause(recorded, name, part):
    time = summary_of(recorded(name))["live"]["holder_time"]
    assert time[part] > 0.6
    assert sum(time[key] for key in time.keys() - {"flush_ms", "is_timed"}) == pytest.approx(1)


@pytest.mark.parametrize("name", [*CAUSES, "cpu-quota-by-sql", "pileup-by-sql", "pileup"])
def test_durability_is_given_up_only_where_flushing_is_the_cause_and_then_last(recorded, name):
    fixes = " ".join(finding["fix"] for finding in harmful(recorded(name)))
    before, offered, after = fixes.partition("synchronous_commit = off")
    assert bool(offered) == (name in ("slow-disk", "pileup"))
    if offered:
        assert "transaction of its own" in before and "A crash then loses commits" in after


def test_a_backlog_that_drains_after_the_cause_has_gone_does_not_hide_it(tmp_path):
    """The lock's window is given a quick disk's times, and the rate of commits that goes with them."""

    def drain(reading):
        reading["delays"].update(queued=0, next_queued=0, flushing=0.8 * reading["time"]["window"])

    edit_readings(run := unpack("neighbour", tmp_path), "commit-lock", drain)
    [path] = run.glob("measurements/*.commit-lock.json")
    capture = json.loads(path.read_text())
    [samples] = [reading["samples"] for reading in capture["readings"] if reading["reading"] == "wait-events"]
    for sample in samples:
        sample["next_xid"] += round(7000 * max(0, sample["at"] - capture["start"]))
    path.write_text(json.dumps(capture))
    assert chain(run) == [("cpu-contention", None), ("commit-lock", "cpu-contention")]
    assert summary_of(run)["live"]["holder_time"] is None


@pytest.mark.parametrize("name", ["cpu-quota", "neighbour", "heavy-queries", "connection-storm"])
def test_a_want_of_cpu_is_no_reason_to_change_how_one_notifies(recorded, name):
    _, lock = harmful(recorded(name))
    assert "attach again" in lock["fix"] and "one transaction" not in lock["fix"]


def test_a_quota_is_named(recorded):
    [result] = results_of(recorded("cpu-quota"))
    assert "a quota of 0.05 CPUs" in result["findings"][0]["text"]
    assert result["host"]["throttled"] > 0.9


def test_a_neighbour_is_named_and_the_servers_own_client_is_not(recorded):
    [result] = results_of(recorded("neighbour"))
    assert result["findings"][0]["programs"] == ["archiver"]
    assert result["host"]["other_programs"] > 0.85 and result["host"]["pressure"]["cpu"] > 0.9
    [pileup] = results_of(recorded("pileup"))
    programs = summary_of(recorded("pileup"))["live"]["host"]["programs"]
    assert (programs[0]["name"], programs[0]["is_client"]) == ("pgbench", True)
    assert pileup["host"]["other_programs"] < 0.05


def test_steal_is_blamed_on_the_hypervisor(tmp_path):
    def steal(sample):
        sample["cpu"]["steal"], sample["programs"] = 0.85 * sample["seconds"] * sample["cpu"]["cpus"], []

    edit_host(run := unpack("neighbour", tmp_path), steal)
    cause, _ = harmful(run)
    assert (cause["id"], cause["programs"]) == ("cpu-contention", [])
    assert "85% of the CPUs' time to other machines (steal)" in cause["text"]


def test_a_disks_limit_is_named_and_the_lock_says_what_it_adds(recorded):
    """Without its trigger, plain pgbench did six times as many commits on that disk."""
    cause, lock = harmful(recorded("slow-disk"))
    assert "a limit of 300 writes a second" in cause["text"]
    assert "5 to 16 times worse" in lock["text"]


def test_a_slow_disk_with_no_limit_names_the_program_that_writes(tmp_path):
    def back_up(sample):
        written = round(80e6 * sample["seconds"])
        sample["disk"].update(limits=[], written_bytes=written, write_seconds=0.006 * sample["disk"]["writes"])
        sample["programs"] = [{"name": "rsync", "written_bytes": written}]

    edit_host(run := unpack("slow-disk", tmp_path), back_up)
    cause, _ = harmful(run)
    assert (cause["id"], cause["programs"]) == ("slow-disk", ["rsync"])
    assert "6.0 ms a write" in cause["text"] and "limit of" not in cause["text"]


def set_commit_delay(run, microseconds):
    manifest = json.loads((run / "manifest.json").read_text())
    manifest["settings"]["commit_delay"] = str(microseconds)
    (run / "manifest.json").write_text(json.dumps(manifest))


def test_a_flush_that_commit_delay_lengthens_is_no_slow_disk(tmp_path):
    edit_host(run := unpack("slow-disk", tmp_path), lambda sample: sample["disk"].update(limits=[]))
    set_commit_delay(run, 6000)
    lock, flush = harmful(run)
    assert (lock["id"], flush["id"]) == ("commit-lock", "fsync-under-lock")
    assert flush["fix"].startswith("Set commit_delay = 0") and "synchronous_commit" not in flush["fix"]
    assert results_of(run)[0]["headroom"]["limit"] == "commit-lock"


@pytest.mark.parametrize("sign", ["limit", "slow writes", "flush shorter than the delay"])
def test_a_commit_delay_that_does_not_apply_hides_no_slow_disk(tmp_path, sign):
    def change(sample):
        if sign != "limit":
            sample["disk"]["limits"] = []
        if sign == "slow writes":
            sample["disk"]["write_seconds"] = 0.004 * sample["disk"]["writes"]

    edit_host(run := unpack("slow-disk", tmp_path), change)
    set_commit_delay(run, 100_000 if sign == "flush shorter than the delay" else 6000)
    assert harmful(run)[0]["id"] == "slow-disk"


def test_another_cgroups_want_of_memory_is_not_the_servers(tmp_path):
    def stall(sample):
        sample["pressure"]["memory"] = 0.8 * sample["seconds"]

    edit_host(run := unpack("pileup", tmp_path), stall)
    assert harmful(run)[0]["id"] == "commit-lock"


def test_heavy_statements_are_listed_by_query_id(recorded):
    top, *_ = summary_of(recorded("heavy-queries"))["live"]["statements"]
    assert (top["who"]["application"], top["command"]) == ("reports", "SELECT") and top["running"] > 20
    assert f"SELECT with query id {int(top['query_id'])}" in harmful(recorded("heavy-queries"))[0]["text"]


@pytest.mark.parametrize("name", ["heavy-queries", "neighbour"])
def test_no_literal_and_no_argument_is_kept(recorded, name):
    files = list(recorded(name).glob("measurements/*.json"))
    assert files and not [path for path in files if b"SECRET" in path.read_bytes()]


def test_heavy_queries_are_found_in_the_pool_that_also_notifies(tmp_path):
    run = unpack("heavy-queries", tmp_path)
    edit_host(run, lambda sample: [use.update(role="notifier") for use in sample["applications"]])
    assert chain(run)[0] == ("heavy-queries", None)


def test_sql_alone_says_what_it_could_not_rule_out(recorded):
    summary = summary_of(recorded("cpu-quota-by-sql"))
    unseen = [text.partition(":")[0] for text in summary["answer"]["not_ruled_out"]]
    assert unseen == ["cpu-throttled", "cpu-contention", "memory-pressure", "slow-disk"]
    assert summary["results"][0]["host"]["throttled"] is None
    assert "could not be ruled out" in pgdrill("summary", recorded("cpu-quota-by-sql")).stdout
    assert summary_of(recorded("pileup"))["answer"]["not_ruled_out"] == []


@pytest.mark.parametrize("name", ["heavy-queries", "connection-storm"])
def test_sql_alone_does_not_claim_that_the_cpus_are_full(recorded, name):
    assert "SQL cannot show" in harmful(recorded(f"{name}-by-sql"))[0]["text"]
    assert "SQL cannot show" not in harmful(recorded(name))[0]["text"]


def test_the_report_draws_the_host_beside_the_queue(tmp_path):
    pgdrill("report", run := unpack("slow-disk", tmp_path))
    chart = (run / "charts" / "timeline.svg").read_text()
    assert all(title in chart for title in ("for the commit lock", "CPUs, % used", "limit on the WAL"))
    assert "checkpoints" not in chart and chart.count(">UTC<") == 1
