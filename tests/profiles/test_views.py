from dataclasses import replace

import pytest
from support.profiles import STACKS, sampled

from pgdrill.errors import UsageError
from pgdrill.instruments.cpu.summary import stack_warnings
from pgdrill.profiles.function_names import tidy, tidy_name
from pgdrill.profiles.readers.inputs import read_profile
from pgdrill.profiles.views.drill_down import Layout, callers, drill_down
from pgdrill.profiles.views.view import NothingSelected, Selection, function_costs, make_view

PROFILE = sampled(
    {
        "pg;main;PostgresMain;commit.isra.0;notify;__GI___kill;entry_[k];send_signal_[k]": 500,
        "pg;main;PostgresMain;commit;unlock;kill": 200,
        "pg;main;PostgresMain;read;read;read": 196,
        "pg;main;PostgresMain;tiny": 4,
        "pg;main;Checkpointer": 90,
        "pg;exit_[k];free_[k]": 10,
    }
)


def outline(view, **layout):
    lines = drill_down(view, Layout(**layout))
    return [f"{' ' * line.depth}{line.mark}{line.name} {view.percent(line.total):g}" for line in lines]


def test_the_largest_branch_is_opened_down_to_the_syscall():
    view = make_view(PROFILE, Selection(root="PostgresMain"))
    assert outline(view) == [
        "-PostgresMain 90",
        " -commit 70",
        "  -notify 50",
        "   +kill 50",
        "  +unlock 20",
        " +read 19.6",
    ]
    assert "      send_signal_[k] 50" in outline(view, kernel=True)
    assert outline(view, depth=1, min_percent=0) == ["-PostgresMain 90", " +commit 70", " +read 19.6", "  tiny 0.4"]
    assert "    kill 20" in outline(view, every_branch=True)


def test_an_absent_root_is_reported():
    view = make_view(PROFILE, Selection(root="nope"))
    assert view.notes == ["No stack has nope, so this starts at the top."]
    assert outline(view)[0] == "-pg 100"


def test_callers():
    view = callers(make_view(PROFILE), "__GI___kill")
    assert outline(view, depth=1) == ["-kill 70", " +notify 50", " +unlock 20"]
    assert outline(callers(make_view(PROFILE), "read"), depth=1) == ["-read 19.6", " +PostgresMain 19.6"]


def costs(**selection):
    view = make_view(PROFILE, Selection(**selection))
    return {
        name: (round(view.cost(own)), round(view.cost(total))) for name, (own, total) in function_costs(view).items()
    }


def test_recursion_counts_once_and_a_command_is_no_function():
    assert costs()["read"] == (196, 196)
    assert "pg" not in costs()


def test_a_collapsed_kernel_is_charged_to_its_caller():
    assert costs()["kill"] == (200, 700)
    assert costs(kernel=False)["kill"] == (700, 700)
    assert costs(kernel=False)["exit_[k]"] == (10, 10)


def test_focus_and_ignore():
    assert costs(focus=("kill",), ignore=("^noti",))["PostgresMain"] == (0, 200)
    assert costs(focus=("main",))["main"] == (0, 990)
    with pytest.raises(NothingSelected):
        costs(focus=("kill", "read"))
    with pytest.raises(UsageError, match="regular expression"):
        costs(focus=("(",))


def test_a_name_with_parentheses_is_one_function_and_no_pattern():
    assert costs(focus=("read()",)) == costs(focus=("read",))
    assert costs(ignore=("Postgres()",)) == costs()
    assert "PostgresMain" not in costs(root="commit()")


@pytest.mark.parametrize(
    ("raw", "name"),
    [
        ("__GI___libc_read", "read"),
        ("__send", "send"),
        ("__libc_start_main@@GLIBC_2.34", "__libc_start_main"),
        ("f.constprop.0.isra.1.cold", "f"),
        ("__schedule.part.0_[k]", "__schedule_[k]"),
        ("_bt_first", "_bt_first"),
        ("[libc.so.6]", "[libc.so.6]"),
    ],
)
def test_tidy_names(raw, name):
    assert tidy_name(raw) == name


def test_a_split_function_is_one_call():
    assert list(tidy(sampled({"p;f;f.part.0;g;g": 1})).stacks) == [("p", "f", "g", "g")]


@pytest.mark.parametrize(
    ("capture", "expected"),
    [
        ("good-100x1", []),
        ("good-1x100", []),
        ("bad-dwarf-fell-back-100x1", ["broken-stacks", "missing-caller"]),
        ("bad-frame-pointers-1x100", ["missing-caller"]),
        ("bad-no-frame-pointers-100x1", ["unnamed-frames", "broken-stacks", "missing-caller"]),
        ("bad-no-symbols-1x100", ["unnamed-frames", "broken-stacks", "missing-caller"]),
        ("bad-stripped-100x1", ["unnamed-frames", "broken-stacks", "missing-caller"]),
    ],
)
def test_stack_checks_on_real_captures(capture, expected):
    notices = stack_warnings(read_profile(STACKS / f"captures/{capture}.txt.gz"))
    assert [notice.id for notice in notices] == expected
    assert any("the file postgres, which is stripped" in n.text for n in notices) == ("stripped" in capture)


def test_idle_background_processes_do_not_count_against_off_cpu_stacks():
    profile = replace(sampled({"other;select": 60, "listener;PostgresMain;read": 40}), single_program=True)
    assert [notice.id for notice in stack_warnings(profile)] == ["broken-stacks"]
    assert stack_warnings(replace(profile, off_cpu=True)) == []


def test_other_programs_and_background_processes_are_not_faults():
    counts = {"nginx;[unknown];[nginx]": 80, "postgres;main;PostmasterMain;WalWriterMain": 15}
    assert stack_warnings(sampled({**counts, "postgres;main;PostmasterMain;PostgresMain": 5})) == []
