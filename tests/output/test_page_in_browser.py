"""report.html in Chromium, but for its call stacks."""

import re
import shutil

import pytest
from playwright.sync_api import expect
from support.made_up_runs import add_blocks, add_stacks, made_up_run, steady
from support.programs import ROOT, pgdrill
from support.report_pages import COMMIT, STOCK, clipped_texts, copied, publish

from pgdrill.runs.schema import Notice


def selected(page):
    return page.locator("#rows [aria-selected=true] .name")


def test_the_verdict_comes_first_and_the_command_last(visit, report):
    page = visit(report)
    titles = page.locator("h2").all_inner_texts()
    assert (titles[0], titles[-1]) == ("Verdicts and findings", "Environment")
    expect(page.locator("#verdicts tbody tr")).to_contain_text(re.compile(r"100x1\s+nolock\s+faster.*\+100\.0%", re.S))
    assert copied(page, page.locator("#environment [data-copy]")) == "pgdrill collect --set 'a=b c'"


def test_a_table_is_copied_as_plain_text(visit, report):
    page = visit(report)
    text = copied(page, page.locator("#verdicts [data-copy]"))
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


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """The second build has twice the tps, and takes 6.4 times the CPU time."""
    folder, other = tmp_path_factory.mktemp("run"), "a_build_whose_name_is_one_word_that_is_wider_than_a_phone"
    with made_up_run(folder, builds=["stock", other]) as writer:
        for clients in (1, 10):
            loads = {"stock": steady(*[1000] * 4, cpu_us=50), other: steady(*[2000] * 4, cpu_us=320)}
            add_blocks(writer, "clients", {"clients": str(clients)}, loads)
    return publish(folder)


@pytest.fixture(scope="module")
def pages(recorded, sweep, tmp_path_factory):
    """The address of a report of each kind."""
    attach = shutil.copytree(recorded("pileup"), tmp_path_factory.mktemp("attach") / "run")
    pgdrill("report", attach)  # This draws the timeline too.
    benchmark, rehearsal = (
        publish(shutil.copytree(recorded(name), tmp_path_factory.mktemp(name) / "run"))
        for name in ("100x100-own", "rehearsal")
    )
    return {"benchmark": benchmark, "sweep": sweep, "attach": (attach / "report.html").as_uri(), "rehearsal": rehearsal}


@pytest.mark.parametrize("kind", ["benchmark", "sweep", "attach", "rehearsal"])
def test_no_table_or_chart_is_cut_at_any_width(visit, pages, kind):
    page = visit(pages[kind], java_script_enabled=False)
    for width in (320, 400, 480, 560, 640, 660, 768, 900, 1024, 1200, 1400):
        page.set_viewport_size({"width": width, "height": 800})
        assert clipped_texts(page, "html, header nav, .room .scroll, .drawing .scroll, .notice, .bars") == [], width


def test_a_table_that_does_not_fit_keeps_its_build_and_labels_each_figure(visit, pages):
    page = visit(pages["benchmark"], viewport={"width": 400, "height": 800})
    row = page.locator("#results tbody tr").first
    label = "cell => getComputedStyle(cell, '::before').content"
    assert row.locator("td").nth(2).evaluate(label) == '"tps "'
    assert row.locator("td").nth(1).inner_text() == "stock"
    page.set_viewport_size({"width": 1200, "height": 800})
    assert row.locator("td").nth(2).evaluate(label) == "none"


def test_a_chart_can_be_enlarged_on_a_phone(visit, pages):
    page = visit(pages["attach"], viewport={"width": 400, "height": 800}, java_script_enabled=False)
    page.get_by_label("Enlarge this chart").check()
    assert page.locator(".drawing svg").bounding_box()["width"] > 900


def test_a_verdict_of_worse_is_on_the_first_screen_and_beside_faster(visit, sweep):
    page = visit(sweep, viewport={"width": 400, "height": 800})
    expect(page.locator("#worse li").first).to_be_in_viewport()
    expect(page.locator("#worse li")).to_contain_text(["but worse in CPU time, 6.40 times as long"] * 2)
    expect(page.locator("#verdicts tbody tr").first).to_contain_text(re.compile("faster.*worse in CPU time"))


@pytest.mark.parametrize("has_script", [True, False])
def test_paper_has_all_that_a_screen_keeps_closed(visit, two_scenarios, has_script):
    page = visit(two_scenarios, java_script_enabled=has_script)
    page.emulate_media(media="print")
    assert page.locator("#bills h3:visible").all_inner_texts() == [
        f"The bill for one NOTIFY: {scenario}" for scenario in ("1x100", "1x1")
    ]
    expect(page.locator("#bills .part").last).to_be_visible()
    expect(page.locator("#bills :is(select, input, [data-copy]):visible")).to_have_count(0)


def test_a_findings_title_is_its_id_in_words(visit, recorded, tmp_path):
    page = visit(publish(shutil.copytree(recorded("cpu-quota"), tmp_path / "run")))
    expect(page.get_by_role("heading", name=re.compile("^CPU throttled$"))).to_be_visible()


def test_a_closed_finding_opens_by_its_switch_and_on_paper(visit, recorded, tmp_path):
    page = visit(publish(shutil.copytree(recorded("planted-work"), tmp_path / "run")), java_script_enabled=False)
    closed = page.locator("#findings .rest p").last
    expect(closed).to_be_hidden()
    page.emulate_media(media="print")
    expect(closed).to_be_visible()
    page.emulate_media(media="screen")
    page.get_by_label("Also in").last.check()
    expect(closed).to_be_visible()


def test_without_javascript_each_bill_has_its_own_title_and_no_control_is_dead(visit, two_scenarios):
    page = visit(two_scenarios, java_script_enabled=False)
    titles = [table.get_attribute("aria-label") for table in page.locator("#bills table:visible").all()]
    assert page.locator("#bills h3:visible").all_inner_texts() == titles and len(titles) == 2
    expect(page.locator(":is(#bills select, [data-copy], #theme):visible")).to_have_count(0)


@pytest.mark.parametrize("kind", ["benchmark", "attach"])
def test_a_term_is_explained_by_touch_by_keyboard_and_on_paper(visit, pages, kind):
    meaning = re.search(r"\*\*commit lock\*\*: (.*)", (ROOT / "docs" / "glossary.md").read_text())[1]
    page = visit(pages[kind], viewport={"width": 320, "height": 600}, has_touch=True, java_script_enabled=False)
    term, explanation = page.locator(".notice .term", has_text="commit lock").first, page.get_by_text(meaning)
    expect(explanation).to_be_hidden()
    term.tap()
    expect(explanation).to_be_in_viewport(ratio=1)
    page.keyboard.press("Escape")
    expect(explanation).to_be_hidden()
    page.emulate_media(media="print")
    expect(explanation).to_be_visible()
    page.emulate_media(media="screen")
    term.press("Enter")
    expect(explanation).to_be_visible()
