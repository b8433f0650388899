"""The call stacks of report.html in Chromium. One sample of the made-up stacks is one microsecond per NOTIFY."""

import json
import re

import pytest
from playwright.sync_api import expect
from support.made_up_runs import NOTIFICATIONS, SAMPLE_NS, add_blocks, add_stacks, made_up_run, steady
from support.report_pages import COMMIT, clipped_texts, copied, publish

from pgdrill.instruments.cpu.readings import CpuProfile
from pgdrill.runs.schema import Capture, Cell, Load


def frame(page, name):
    return page.locator(".frame", has_text=re.compile(f"^\\W?{name}$"))


def row(page, name):
    return page.locator("#rows tr", has=page.get_by_text(name, exact=True))


def selected(page):
    return page.locator("#rows [aria-selected=true] .name")


def test_frames_are_as_wide_as_their_cost(visit, report):
    page = visit(report)
    expect(row(page, "LockSharedObject").locator("td")).to_have_text(["30%", "1,500", "1,500", "LockSharedObject"])
    whole, part = (frame(page, name).bounding_box()["width"] for name in ("all", "LockSharedObject"))
    assert part / whole == pytest.approx(0.3, abs=0.001)
    expect(frame(page, "ServerLoop")).to_have_count(0)


def test_zoom_moves_the_graph_and_the_table_together(visit, report):
    page = visit(report)
    frame(page, "AtCommit_Notify").click()
    expect(page.locator(".frame")).to_have_text(["AtCommit_Notify", "kill", "do_syscall_64"])
    expect(page.locator("#rows .name")).to_have_text(["AtCommit_Notify", "kill"])
    page.locator("#trail").get_by_text("notifier").click()
    row(page, "LockSharedObject").click()
    expect(page.locator(".frame.selected")).to_have_text("LockSharedObject")
    row(page, "CommitTransaction").locator(".twist").click()
    expect(row(page, "LockSharedObject")).to_have_count(0)
    row(page, "CommitTransaction").dblclick()
    expect(page.locator(".frame").first).to_have_text("CommitTransaction")
    page.go_back()
    expect(page.locator(".frame").first).to_have_text("notifier")


def test_search_adds_up_matches_and_counts_recursion_once(visit, report):
    page = visit(report)
    page.fill("#search", "KILL")
    expect(page.locator("#found")).to_have_text("Matched kill: 3,000 us per NOTIFY, 60% of all")
    expect(page.locator(".frame.match")).to_have_count(2)
    page.fill("#search", "walk")
    expect(page.locator("#found")).to_contain_text("500 us per NOTIFY")
    page.fill("#search", "(")
    expect(page.locator("#found")).to_have_text("No match")


def test_an_address_brings_back_the_view(visit, report):
    page = visit(report)
    page.select_option("#build", "nolock")
    page.select_option("#role", "notifier")
    expect(page.locator(".frame").first).to_have_text("notifier")
    frame(page, "CommitTransaction").click()
    page.fill("#search", "New")
    address = copied(page, page.locator("#copy-link"))
    assert address == page.url

    again = visit(address)
    expect(again.locator("#trail button")).to_have_text(["notifier", "PostgresMain", "CommitTransaction"])
    expect(again.locator(".frame.match")).to_have_text("NewWork")
    expect(again.locator("#view-warnings")).to_contain_text("perf lost 9%")
    expect(again.locator("#flame")).to_be_in_viewport()


def test_a_difference_shows_what_vanished_and_leaves_noise_grey(visit, report):
    page = visit(report + "#stacks?kind=cpu-diff")
    expect(frame(page, "LockSharedObject")).to_have_class("frame less")
    expect(frame(page, "NewWork")).to_have_class("frame more")
    expect(frame(page, "leaf")).to_have_class("frame plain")
    page.locator("#changes").get_by_text("NewWork").click()
    expect(row(page, "NewWork").locator("td")).to_have_text(["0", "400", "+400", "+400", "NewWork"])
    expect(page.locator("#search")).to_have_value("NewWork()")
    text = copied(page, page.locator("#copy-tree"))
    assert re.search(r"^1,500 +0 +-1,500 +-1,500 +LockSharedObject$", text, re.M)
    assert "Warning: nolock: perf lost 9%" in text


def test_what_was_not_recorded_says_so(visit, report):
    page = visit(report + "#stacks?kind=off-cpu")
    expect(row(page, "ProcSleep")).to_contain_text("9,000")
    page.select_option("#role", "listener")
    expect(page.locator("#view-title")).to_have_text("No stack was recorded for this role.")
    page.select_option("#build", "nolock")
    expect(page.locator("#view-title")).to_contain_text("Not measured")
    expect(page.locator("#viewer")).to_be_hidden()


def test_the_keyboard_alone(visit, report):
    page = visit(report)
    expect(selected(page)).to_have_text("all")

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    press("/", "L", "o", "c", "k", "Enter")
    expect(selected(page)).to_have_text("LockSharedObject")
    press(*["Tab"] * 4)  # two buttons, the trail, the graph
    expect(page.locator("#flame")).to_be_focused()
    press("ArrowLeft", "ArrowDown", "ArrowUp", "Enter")
    expect(page.locator(".frame").first).to_have_text("AtCommit_Notify")
    press("Tab", "ArrowDown", "ArrowRight", "End")
    expect(row(page, "do_syscall_64")).to_be_focused()
    press("ArrowLeft", "ArrowLeft", "Backspace")
    expect(page.locator("#trail button").last).to_have_text("CommitTransaction")
    expect(row(page, "kill")).to_be_focused()
    press("Escape")
    expect(page.locator("#trail button")).to_have_text(["all"])


def test_a_stack_5000_deep(visit, tmp_path):
    with made_up_run(tmp_path, builds=["server"], kind="attach") as writer:
        add_stacks(writer, "attach", "server", {"other;" + ";".join(f"f{i}" for i in range(5000)): 7})
    page = visit(publish(tmp_path))
    page.fill("#search", "f4999")
    expect(page.locator("#found")).to_contain_text("2,300 us per second")
    page.press("#search", "Enter")
    expect(page.locator("#detail")).to_contain_text("f4999")


def test_a_search_says_that_merged_calls_are_not_counted(visit, tmp_path):
    tiny_calls = {f"other;caller{number};palloc": 1 for number in range(4100)}
    with made_up_run(tmp_path, builds=["stock"]) as writer:
        add_stacks(writer, "1x1", "stock", tiny_calls | {"other;large;palloc": 5000})
    page = visit(publish(tmp_path) + "#stacks?search=palloc()")
    expect(page.locator("#found")).to_contain_text("5,000 us per NOTIFY, 55% of all, not counting [small calls]")


def test_back_undoes_a_zoom_after_a_link_in_the_header(visit, report):
    page = visit(report)
    page.get_by_role("link", name="Call stacks").click()
    frame(page, "AtCommit_Notify").click()
    expect(page.locator(".frame").first).to_have_text("AtCommit_Notify")
    page.go_back()
    expect(page.locator(".frame").first).to_have_text("all")


def test_a_double_click_zooms_into_the_frame_that_was_clicked(visit, report):
    page = visit(report)
    frame(page, "notifier").dblclick()
    expect(page.locator("#trail button").last).to_have_text("notifier")


def test_the_zoom_outlasts_a_change_of_role_and_a_change_of_build_is_announced(visit, report):
    page = visit(report)
    frame(page, "CommitTransaction").click()
    for role, first in (("notifier", "notifier"), ("all", "all")):
        page.select_option("#role", role)
        expect(page.locator("#trail button").first).to_have_text(first)
        expect(page.locator("#trail button").last).to_have_text("CommitTransaction")
    page.select_option("#kind", "cpu-diff")
    expect(page.locator("#view-notices")).to_have_text("stock is the baseline, so this shows nolock against it.")


def test_search_is_for_functions_and_brings_its_row_into_view(visit, report):
    page = visit(report, viewport={"width": 900, "height": 500})
    page.fill("#search", "listener")
    expect(page.locator("#found")).to_have_text("No match")
    page.fill("#search", "kill()")
    expect(page.locator("#found")).to_contain_text("3,000")
    page.press("#search", "Enter")
    expect(selected(page)).to_be_in_viewport()


def test_own_costs_lead_to_callers_and_callers_lead_upwards(visit, report):
    page = visit(report)
    expect(page.locator("#own-rows button")).to_have_text(["do_syscall_64 [k]", "LockSharedObject", "kill", "leaf"])
    page.locator("#own-rows").get_by_text("kill").click()
    expect(page.locator("#callers-rows td")).to_have_text(["2,000", "AtCommit_Notify", "1,000", "secure_read"])
    page.locator("#callers-rows").get_by_text("AtCommit_Notify").click()
    expect(page.locator("#callers-rows td")).to_have_text(["2,000", "CommitTransaction"])


NOTIFIER, LISTENER = "notifier;main;PostgresMain", "listener;main;PostgresMain"
UNCHANGED = {
    f"{NOTIFIER};ReadCommand;read;vfs_read_[k]": 700,
    f"{LISTENER};ReadCommand;read;read_[k]": 900,
    f"{LISTENER};ReadCommand": 400,
    f"{NOTIFIER};Parse;hash_search": 300,
}
ON_CPU = {
    "stock": UNCHANGED | {f"{COMMIT};LockSharedObject;hash_search": 2000, f"{NOTIFIER};Plan;palloc": 500},
    "nolock": UNCHANGED | {f"{COMMIT};Enqueue;hash_search": 600, f"{COMMIT};palloc": 500},
}
IDLE = f"{LISTENER};ReadCommand;secure_read;epoll_wait;schedule_[k]"
OFF_CPU = {
    "stock": {IDLE: 900_000, f"{COMMIT};LockSharedObject;epoll_wait;schedule_[k]": 8000},
    "nolock": {IDLE: 300_000, f"{COMMIT};LWLockAcquire;sem_wait;schedule_[k]": 100},
}
SOURCE = {"hash.c": {number: "\t\t\t\tstatement_" + str(number) + "(an_argument);" for number in range(1, 101)}}


def add_stacks_with_lines(writer, build):
    """Each transaction sends two notifications. Nearly all of hash_search's time is in line 70."""
    samples = ON_CPU[build]
    with_lines = {}
    for stack, count in samples.items():
        if stack.endswith("hash_search"):
            with_lines |= {f"{stack};@hash.c:{number}": 1 for number in range(1, 101)}
            with_lines[f"{stack};@hash.c:70"] = count - 99
        else:
            with_lines[stack] = count

    def save(name, counts):
        return writer.save(name, "".join(f"{stack} {count * SAMPLE_NS}\n" for stack, count in counts.items()))

    total = sum(samples.values())
    reading = CpuProfile(
        path=save(f"stacks/{build}.folded", samples),
        lines=save(f"stacks/{build}.lines.folded", with_lines),
        samples=total,
        lost_samples=0,
        sampled_seconds=total * SAMPLE_NS / 1e9,
        cpu_seconds=total * SAMPLE_NS / 1e9,
    )
    load = Load(seconds=3, transactions=NOTIFICATIONS // 2, notifications=NOTIFICATIONS)
    cell = Cell(scenario="lines", build=build)
    writer.add(f"lines-{build}", Capture(cell=cell, pass_name="profile", load=load, readings=[reading]))


@pytest.fixture(scope="module")
def patched(tmp_path_factory):
    """A report in which a patch removes one call of hash_search, adds another, and moves the call of palloc."""
    folder = tmp_path_factory.mktemp("run")
    with made_up_run(folder) as writer:
        loads = {build: steady(900, 910, cpu_us=sum(samples.values())) for build, samples in ON_CPU.items()}
        add_blocks(writer, "100x1", {}, loads)
        for build in writer.run.manifest.builds:
            add_stacks(writer, "100x1", build.name, ON_CPU[build.name])
            add_stacks(writer, "100x1", build.name, OFF_CPU[build.name], off_cpu=True)
            add_stacks(writer, "idle", build.name, {IDLE: 1000}, off_cpu=True)
            add_stacks_with_lines(writer, build.name)
            build.excerpts = writer.save(f"sources/{build.name}.json", json.dumps(SOURCE))
    return publish(folder) + "#stacks?scenario=100x1"


def test_a_search_can_match_one_function(visit, patched):
    page = visit(patched + "&search=read")
    found = page.locator("#found")
    expect(found).to_have_text("Matched 4 functions: 2,000 us per NOTIFY, 42% of all")
    page.locator("#suggestions button").first.click()
    expect(page.locator("#search")).to_have_value("read()")
    expect(found).to_have_text("Matched read: 1,600 us per NOTIFY, 33% of all")
    expect(page.locator(".frame.match")).to_have_count(2)
    for query, answer in {
        "read [k]": "Matched read [k]: 900 ",
        "read_[k]": "Matched read [k]: 900 ",
        "vfs_read()": "Matched vfs_read [k]: 700 ",
        " readcommand() ": "Matched ReadCommand: 2,000 ",
        "Command()": "No match",
        "^read$": "write read()",
        "main()": "No match, not counting the callers of PostgresMain",
    }.items():
        page.fill("#search", query)
        expect(found).to_contain_text(answer)
    page.fill("#search", "palloc()")
    frame(page, "listener").click()
    expect(found).to_have_text("No match under listener")
    page.click("#search-all")
    expect(row(page, "palloc")).to_be_focused()


def test_the_sums_of_a_difference_have_both_builds(visit, patched):
    page = visit(patched + "&kind=cpu-diff&search=hash_search()", viewport={"width": 400, "height": 800})
    found = page.locator("#found")
    expect(found).to_have_text("Matched hash_search: -1,400 us per transaction (stock 2,300, nolock 900)")
    expect(page.locator("#own-rows tr").first.locator("td")).to_have_text(["2,300", "900", "-1,400", "hash_search"])
    page.locator("#own-rows").get_by_text("hash_search").click()
    expect(page.locator("#callers-rows td")).to_have_text(
        ["2,000", "0", "-2,000", "LockSharedObject", "0", "600", "+600", "Enqueue", "300", "300", "0", "Parse"]
    )
    assert clipped_texts(page, "#rows td, #lists td, #lists th, #found, #changes button") == []
    page.fill("#search", "palloc()")  # One call of it is gone and another is new, which is no change.
    expect(found).to_contain_text("0 us per transaction, which may be noise (stock 500, nolock 500)")


def test_an_off_cpu_difference_shows_blocked_time_only(visit, patched):
    page = visit(patched + "&kind=off-cpu-diff")
    expect(row(page, "all").locator("td")).to_have_text(["8,000", "100", "-7,900", "0", "all"])
    expect(frame(page, "listener")).to_have_count(0)
    expect(page.locator("#changes button").first).to_have_text("LockSharedObject -8,000")
    expect(page.locator("#own-rows button")).to_have_text(["epoll_wait", "sem_wait"])
    expect(page.locator("#view-notes")).to_contain_text("left out as idle")
    page.select_option("#role", "listener")
    expect(page.locator("#view-title")).to_have_text("No blocked time was recorded for this role.")
    page.select_option("#scenario", "idle")
    expect(page.locator("#view-title")).to_contain_text("no backend was blocked")


def test_a_zoom_that_has_to_move_says_so_and_comes_back(visit, patched):
    page = visit(patched)
    trail, notices = page.locator("#trail button"), page.locator("#view-notices")
    frame(page, "LockSharedObject").click()
    row(page, "hash_search").click()
    page.select_option("#build", "nolock")
    expect(notices).to_have_text("This view has no LockSharedObject, so the zoom moved out to CommitTransaction.")
    page.select_option("#role", "other")  # A view with nothing to draw does not lose the zoom either.
    page.select_option("#build", "stock")
    page.select_option("#role", "all")
    expect(notices).to_have_text("The zoom is back at LockSharedObject.")
    expect(selected(page)).to_have_text("hash_search")

    trail.first.click()
    expect(notices).to_be_empty()
    frame(page, "palloc").click()
    page.select_option("#build", "nolock")
    expect(notices).to_contain_text("moved to its widest call, from CommitTransaction in role notifier")

    # The listener has the wider ReadCommand, but the zoom was on the notifier's.
    page.goto(patched + "&role=notifier&zoom=PostgresMain;ReadCommand")
    expect(page.locator("#view-title")).to_contain_text("Role notifier of 100x1 on stock")
    page.select_option("#role", "all")
    expect(trail).to_have_text(["all", "notifier", "PostgresMain", "ReadCommand"])
    expect(notices).to_be_empty()
    assert "the calls under all > notifier > PostgresMain > ReadCommand" in copied(page, page.locator("#copy-tree"))


def test_the_source_shows_its_hottest_line_in_its_own_unit(visit, patched):
    page = visit(patched.replace("100x1", "lines") + "&kind=cpu-diff&search=hash_search()")
    hottest = page.locator("#source .hottest td")
    expect(page.locator("#found")).to_contain_text("(stock 4,600, nolock 1,800)")
    # The widest call is gone, so its source is the baseline's.
    for build, cost, width in (("stock", "2,100", 1200), ("nolock", "700", 400)):
        page.press("#search", "Enter")
        page.set_viewport_size({"width": width, "height": 800})
        expect(page.locator("#source-about")).to_contain_text(f"In us per NOTIFY on {build}")
        expect(hottest).to_have_text([cost, cost, "70", "statement_70(an_argument);"])
        page.locator("#source").scroll_into_view_if_needed()
        expect(hottest.last).to_be_in_viewport(ratio=0.9)


def test_the_keys_work_after_every_way_to_zoom(visit, patched):
    page = visit(patched)
    top = page.locator("#trail button").last

    def zooms_out_to(name):
        expect(page.locator("#viewer :focus")).to_have_count(1)
        page.keyboard.press("Backspace")
        expect(top).to_have_text(name)

    frame(page, "LockSharedObject").click()
    zooms_out_to("CommitTransaction")
    row(page, "LockSharedObject").dblclick()
    zooms_out_to("CommitTransaction")
    page.locator("#own-rows").get_by_text("hash_search").press("Enter")
    zooms_out_to("PostgresMain")
    page.locator("#trail").get_by_text("notifier").press("Enter")
    zooms_out_to("all")

    frame(page, "Plan").click()
    page.locator("#callers-rows").get_by_text("PostgresMain").dblclick()
    expect(top).to_have_text("all")
    expect(selected(page)).to_have_text("PostgresMain")
    expect(page.locator("#rows [aria-selected=true]")).to_be_focused()
    page.locator("#own-rows button").first.focus()
    page.go_back()
    expect(top).to_have_text("Plan")
    zooms_out_to("PostgresMain")
