import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.programs import FIXTURES

from pgdrill.benchmark.loads.command_output import SessionTimedOut, read_result
from pgdrill.errors import PgdrillError

SAMPLES = FIXTURES / "pgbench"


@pytest.mark.parametrize("name", ["pgbench_v13", "pgbench_v18_scripts"])
def test_summaries_of_every_version(name):
    expected = json.loads((SAMPLES / f"{name}.json").read_text())
    result = read_result("pgbench", 0, (SAMPLES / f"{name}.txt").read_text())
    assert result.tps == pytest.approx(expected["tps"])
    for key in ("transactions", "failed", "latency_ms"):
        assert getattr(result, key) == expected[key]


def test_time_to_connect_is_kept_apart():
    result = read_result("pgbench", 0, (SAMPLES / "real_v18.txt").read_text())
    assert (result.clients, result.connect_seconds) == (100, pytest.approx(0.172403))
    assert result.seconds == pytest.approx(25326 / 8754.400792)


@pytest.mark.parametrize("status", [0, 2])
def test_an_aborted_run_is_no_number_whatever_its_status(status):
    with pytest.raises(PgdrillError, match=r"pgbench aborted:\n.*client 1 aborted in command 0"):
        read_result("pgbench", status, (SAMPLES / "pgbench_aborted.txt").read_text())


@pytest.mark.parametrize(
    ("cause", "error_type"),
    [
        (
            "client 0 script 0 aborted in command 0 query 0: ERROR:  canceling statement due to lock timeout",
            SessionTimedOut,
        ),
        ("client 0 script 0 aborted in command 0 query 0: ERROR:  division by zero", PgdrillError),
        ("connection to server failed: timeout expired", PgdrillError),
    ],
)
def test_only_an_abort_by_a_timeout_is_a_session_timeout(cause, error_type):
    with pytest.raises(PgdrillError) as raised:
        read_result("timeout", 2, f"pgbench: error: {cause}\n")
    assert raised.type is error_type


def test_query_text_is_not_kept():
    text = (SAMPLES / "real_v18.txt").read_text() + "statement latencies:\n 0.1 0 NOTIFY c, 'secret';\n"
    summary = read_result("pgbench", 0, text).summary
    assert "tps = 8754" in summary
    assert "secret" not in summary


def test_two_summaries_are_refused():
    with pytest.raises(PgdrillError, match="did not print one pgbench summary"):
        read_result("wrapper", 0, (SAMPLES / "real_v18.txt").read_text() * 2)


def test_the_cold_first_round_trip_counts_in_the_rate_but_not_the_spread():
    result = read_result("pingpong", 0, '{"round_trips_ns": [800000,100000,100000]}\n')
    assert result.tps == pytest.approx(3000)
    assert result.round_trips.buckets == [(100, 101, 2)]


@given(st.data())
def test_output_cut_anywhere_gives_the_right_number_or_none(data):
    text = (SAMPLES / "pgbench_v18_scripts.txt").read_text()
    try:
        result = read_result("pgbench", 0, text[: data.draw(st.integers(0, len(text)))])
    except PgdrillError as error:
        assert "summary" in str(error)
    else:
        assert (result.tps, result.transactions) == (pytest.approx(4990), 49900)
