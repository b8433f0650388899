"""Whatever can be refused before a server starts, is."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.programs import pgdrill

from pgdrill.benchmark.loads.script import load_scenario, parse_params, plan_workloads
from pgdrill.benchmark.loads.verbs import parse_measure
from pgdrill.errors import UsageError


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["2x2"], "no scenario 2x2"),
        (["--param", "clinets=4", "connections"], "They take: clients, drain"),
        (["--param", "drain=soon"], "expected eager"),
        (["--param", "PATH=/"], "lower case"),
        (["--set", "fsync"], "expected NAME=VALUE"),
        (["--set", "log_line_prefix=x"], "needs to set log_line_prefix itself"),
        (["--passes", "timing,perf"], "no pass 'perf'"),
        (["--time", "nan"], "--time must be"),
        (["--slice", "30"], "needs --time 60"),
        (["--resume"], "needs --out"),
        (["--precision", "2", "--build", "stock"], "two builds"),
    ],
)
def test_wrong_usage(arguments, message, tmp_path):
    assert message in pgdrill("collect", *arguments, status=2, cwd=tmp_path).stderr
    assert not any(tmp_path.iterdir())


def test_an_existing_folder_is_never_overwritten(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    assert "never overwritten" in pgdrill("collect", "--out", tmp_path, status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_sweeps_multiply_and_reach_only_scenarios_that_take_them():
    workloads = plan_workloads(["connections", "1x1"], parse_params(["clients=2,4", "drain=0,1s"]))
    assert [workload.label for workload in workloads] == [
        *(f"connections clients={clients} drain={drain}" for clients in (2, 4) for drain in ("0", "1s")),
        "1x1 drain=0",
        "1x1 drain=1s",
    ]
    assert [w.params["clients"] for w in plan_workloads(["connections"], {})] == [str(2**n) for n in range(8)]


@given(st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from(["utf-8", "utf-8-sig"]))
def test_a_script_reads_the_same_however_it_was_saved(tmp_path_factory, newline, encoding):
    text = "#!/bin/bash\n# Café.\n# old=$(param old 1)\nn=$(param n '1,2')\n"
    path = tmp_path_factory.mktemp("saved") / "s.sh"
    path.write_text(text, encoding=encoding, newline=newline)
    scenario = load_scenario(str(path))
    assert (scenario.text, scenario.info.description, scenario.defaults) == (text, "Café.", {"n": ["1", "2"]})


def test_utf_16_is_named(tmp_path):
    (tmp_path / "s.sh").write_text("listeners 1\n", encoding="utf-16")
    with pytest.raises(UsageError, match="UTF-16"):
        load_scenario(str(tmp_path / "s.sh"))


@pytest.mark.parametrize("words", [["-c", "40"], ["-c40"], ["--client=40"], ["-n", "-f", "x.sql", "--client", "40"]])
def test_clients_are_read_from_the_command_line(words):
    assert parse_measure(["taskset", "-c", "0", "/usr/bin/pgbench", *words]).clients == 40


def test_a_length_limit_of_the_scripts_own_is_refused():
    with pytest.raises(UsageError, match="leave out pgbench's -T"):
        parse_measure(["pgbench", "-T", "60"])
