"""report.html in Chromium. One sample of the made-up stacks is one microsecond per NOTIFY."""

import re

import pytest
from playwright.sync_api import expect
from support.made_up_runs import add_blocks, add_stacks, made_up_run, steady

from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.instruments.registry import open_run
from pgdrill.output.files import study_charts
from pgdrill.output.report.page import report_page
from pgdrill.runs.schema import Notice, Patch, ScenarioInfo
from pgdrill.summaries import summarize

COMMIT = "notifier;main;ServerLoop;PostgresMain;CommitTransaction"
SHARED = {
    f"{COMMIT};AtCommit_Notify;kill;do_syscall_64_[k]": 2000,
    "notifier;main;ServerLoop;PostgresMain;walk;walk;leaf": 500,
    "listener;main;ServerLoop;PostgresMain;secure_read;kill": 1000,
}
STOCK = SHARED | {f"{COMMIT};LockSharedObject": 1500}
NOLOCK = SHARED | {f"{COMMIT};NewWork": 400, "notifier;main;ServerLoop;PostgresMain;walk;walk;leaf": 505}


def publish(folder):
    run = open_run(folder)
    summary = summarize(run)
    charts = study_charts(summary) if isinstance(summary, BenchmarkSummary) else []
    (folder / "report.html").write_text(report_page(run, summary, charts), encoding="utf-8")
    return (folder / "report.html").as_uri()


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    with made_up_run(folder, command=["pgdrill", "collect", "--set", "a=b c"]) as writer:
        writer.run.manifest.scenarios = [ScenarioInfo(name="100x1", description="100 notifiers, one listener.")]
        writer.run.manifest.builds[1].patches = [Patch("nolock", "0")]
        add_blocks(
            writer,
            "100x1",
            {},
            {
                "stock": steady(*[900, 910] * 3, cpu_us=sum(STOCK.values())),
                "nolock": steady(*[1805, 1815] * 3, cpu_us=sum(NOLOCK.values())),
            },
        )
        add_stacks(writer, "100x1", "stock", STOCK)
        add_stacks(writer, "100x1", "nolock", NOLOCK, warnings=[Notice("lost-samples", "perf lost 9% of samples.")])
        add_stacks(writer, "100x1", "stock", {f"{COMMIT};ProcSleep": 9000}, off_cpu=True)
    return publish(folder)


def frame(page, name):
    return page.locator(".frame", has_text=re.compile(f"^\\W?{name}$"))


def row(page, name):
    return page.locator("#rows tr", has=page.get_by_text(name, exact=True))


def selected(page):
    return page.locator("#rows [aria-selected=true] .name")


def copied(page, button):
    button.click()
    expect(page.get_by_role("status")).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


def test_the_verdict_comes_first_and_the_command_last(visit, report):
    page = visit(report)
    titles = page.locator("h2").all_inner_texts()
    assert (titles[0], titles[-1]) == ("Verdicts and findings", "Environment")
    expect(page.locator("#verdicts tbody tr")).to_contain_text(re.compile(r"100x1\s+nolock\s+faster.*\+100\.0%", re.S))
    assert copied(page, page.locator("#environment button")) == "pgdrill collect --set 'a=b c'"


def test_a_table_is_copied_as_plain_text(visit, report):
    page = visit(report)
    text = copied(page, page.locator("#verdicts button"))
    assert re.search(r"^100x1 +nolock +905 +1,810 +\+100\.0% .* faster$", text, re.M)
    assert text.isascii()
    assert max(map(len, text.splitlines())) <= 78


def test_bills_show_one_at_a_time(visit, tmp_path):
    with made_up_run(tmp_path, builds=["stock"]) as writer:
        for scenario in ("1x1", "1x100"):
            add_blocks(writer, scenario, {}, {"stock": steady(900, 910)})
            add_stacks(writer, scenario, "stock", STOCK)
    page = visit(publish(tmp_path))
    bill = page.locator("#bills .block:visible")
    bill.locator("select").select_option(index=1)
    expect(bill.locator("table")).to_have_attribute("aria-label", re.compile("1x100$"))
    expect(bill.locator("select")).to_be_focused()
    expect(bill.get_by_text("listener", exact=True)).to_be_hidden()
    page.check("#by-role")
    expect(bill.get_by_text("listener", exact=True)).to_be_visible()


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


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_themes_on_a_narrow_screen(visit, report, scheme):
    page = visit(report, color_scheme=scheme, viewport={"width": 375, "height": 700})
    expect(selected(page)).to_have_text("all")

    def is_dark():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 128

    assert is_dark() == (scheme == "dark")
    page.click("#theme")
    assert is_dark() != (scheme == "dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_odd_names_stay_text(visit, tmp_path):
    odd = "</script><img src=x>&amp\"'$a$\x1b"
    shown = odd.replace("\x1b", "\\x1b")
    with made_up_run(tmp_path, builds=["stock", odd], command=[odd]) as writer:
        for value in ("1", odd):
            add_blocks(writer, odd, {"k": value}, {"stock": steady(9, 10), odd: steady(10, 9)})
        add_stacks(writer, odd, odd, {f"other;{odd}": 5}, params={"k": odd}, warnings=[Notice(odd, odd)])
    page = visit(publish(tmp_path))
    page.locator(".frame", has_text=shown).click()
    again = visit(page.url)
    expect(again.locator("#rows .name")).to_have_text([shown])
    expect(again.locator("h1")).to_contain_text(shown)
    expect(again.locator("svg text", has_text=shown).first).to_be_attached()
    expect(again.locator("img")).to_have_count(0)
    assert "\x1b" not in again.content()


def test_a_stack_5000_deep(visit, tmp_path):
    with made_up_run(tmp_path, builds=["server"], kind="attach") as writer:
        add_stacks(writer, "attach", "server", {"other;" + ";".join(f"f{i}" for i in range(5000)): 7})
    page = visit(publish(tmp_path))
    page.fill("#search", "f4999")
    expect(page.locator("#found")).to_contain_text("2,000 us per second")
    page.press("#search", "Enter")
    expect(page.locator("#detail")).to_contain_text("f4999")


def test_an_interrupted_run_without_stacks(visit, tmp_path):
    with pytest.raises(RuntimeError), made_up_run(tmp_path) as writer:
        add_blocks(writer, "1x1", {}, {"stock": steady(900), "nolock": steady(950)})
        raise RuntimeError("the server crashed")
    page = visit(publish(tmp_path))
    expect(page.locator("main > .warning", has_text="the server crashed")).to_be_in_viewport()
    expect(page.locator("#verdicts tbody")).to_contain_text(re.compile("unclear.*n/a", re.S))
    expect(page.locator("#stacks")).to_contain_text("no call stacks")


def test_names_are_explained_where_they_first_appear(visit, report):
    page = visit(report)
    expect(page.locator("#legend")).to_be_in_viewport()
    expect(page.locator("#legend")).to_contain_text(re.compile(r"nolock.*without the lock.*100x1.*100 notifiers", re.S))
    expect(page.locator("#verdict-words")).to_contain_text(re.compile(r"unclear.*may be noise", re.S))


def clipped_texts(page, selector):
    """Return the texts of the elements that reach past the window's edge, or overflow their own box."""
    script = """nodes => nodes.filter(node => node.checkVisibility()).filter(node =>
        node.getBoundingClientRect().right > innerWidth + 1
        || node.scrollWidth > node.clientWidth + 1 && node.clientWidth
    ).map(node => node.textContent)"""
    assert page.locator(selector).count()
    return page.locator(selector).evaluate_all(script)


@pytest.fixture(scope="module")
def two_scenarios(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    with made_up_run(folder, builds=["stock", "a-build-with-a-long-name"]) as writer:
        writer.run.manifest.passes, writer.run.manifest.seed = ["timing", "profile"], 42
        for scenario, rate in (("1x100", 250), ("1x1", 16_000)):
            add_blocks(
                writer, scenario, {}, dict.fromkeys(["stock", "a-build-with-a-long-name"], steady(rate, rate + 1))
            )
            add_stacks(writer, scenario, "stock", STOCK | {f"{COMMIT};ProcessClientReadInterruptAndMore": 900})
    return publish(folder)


def test_nothing_is_cut_on_a_phone_or_on_paper(visit, two_scenarios):
    page = visit(two_scenarios, viewport={"width": 400, "height": 800})
    expect(selected(page)).to_have_text("all")
    selector = "nav a, #verdicts td, .bars > span, #rows td, #lists button, .fitted td:first-child"
    assert clipped_texts(page, selector) == []
    assert page.locator("#bills select:visible").bounding_box()["width"] > 350
    page.set_viewport_size({"width": 700, "height": 1000})
    page.emulate_media(media="print")
    assert clipped_texts(page, "td, th") == []


def test_each_scenario_has_its_own_scale_and_the_command_repeats_the_run(visit, two_scenarios):
    page = visit(two_scenarios)
    widths = page.locator(".bars").first.locator(".fill").evaluate_all("bars => bars.map(bar => bar.clientWidth)")
    assert min(widths) > 0.9 * max(widths)
    expect(page.locator("#environment pre")).to_have_text("sudo pgdrill collect --seed 42")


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
