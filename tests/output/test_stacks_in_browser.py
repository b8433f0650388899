"""The call stacks of report.html in Chromium. One sample of the made-up stacks is one microsecond per NOTIFY."""

import re

import pytest
from playwright.sync_api import expect
from support.made_up_runs import add_stacks, made_up_run
from support.report_pages import copied, publish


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
    expect(page.locator("#found")).to_have_text("Matched: 3,000 us per NOTIFY, 60% of all")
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
    expect(page.locator("#found")).to_contain_text("2,000 us per second")
    page.press("#search", "Enter")
    expect(page.locator("#detail")).to_contain_text("f4999")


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
    expect(page.get_by_role("status")).to_contain_text("shows nolock")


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
    expect(page.locator("#own-rows button")).to_have_text(["do_syscall_64", "LockSharedObject", "kill", "leaf"])
    page.locator("#own-rows").get_by_text("kill").click()
    expect(page.locator("#callers-rows td")).to_have_text(["2,000", "AtCommit_Notify", "1,000", "secure_read"])
    page.locator("#callers-rows").get_by_text("AtCommit_Notify").click()
    expect(page.locator("#callers-rows td")).to_have_text(["2,000", "CommitTransaction"])
