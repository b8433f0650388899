from xml.etree import ElementTree

import pytest
from support.profiles import HOSTILE, sampled

from pgdrill.errors import PgdrillError
from pgdrill.output.profiles.flame_svg import diff_svg, flame_svg
from pgdrill.profiles.diff.compare import diff_profiles
from pgdrill.profiles.views.view import make_view
from pgdrill.system.text import printable

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE_PROFILE = sampled({f"pg;main;{name}": 10 for name in HOSTILE}, name="<b>&\x1b")


def boxes(svg):
    """Return the attributes of each box's rectangle, by the box's name."""
    groups = (group for group in ElementTree.fromstring(svg).iter(f"{SVG}g") if group.find(f"{SVG}title") is not None)
    return {group.find(f"{SVG}title").text.rpartition(" (")[0]: group.find(f"{SVG}rect").attrib for group in groups}


def test_widths_follow_costs():
    svg = flame_svg(make_view(sampled({"pg;a;b": 5000, "pg;a": 2500, "pg;c": 2499, "pg;speck": 1})))
    widths = {name: float(box["width"]) / 1180 for name, box in boxes(svg).items()}
    assert widths == pytest.approx({"all": 1, "pg": 1, "a": 0.75, "b": 0.5, "c": 0.25}, abs=0.001)
    assert "<title>b (5,000 ms, 50%)</title>" in svg


def test_only_significant_changes_are_coloured():
    before = sampled({"pg;gone": 500, "pg;same": 1000}, 100)
    after = sampled({"pg;new": 500, "pg;same": 1030}, 100)
    drawn = boxes(diff_svg(diff_profiles(before, after)))
    colours = {name: bytes.fromhex(box["fill"][1:]) for name, box in drawn.items()}
    assert len(set(colours["same"])) == 1
    assert colours["new"][0] > colours["new"][2]
    assert colours["gone"][0] < colours["gone"][2]
    assert float(drawn["gone"]["width"]) == pytest.approx(float(drawn["new"]["width"]), abs=0.2)


def test_hostile_names_stay_whole_and_stay_text():
    assert boxes(flame_svg(make_view(HOSTILE_PROFILE))).keys() == {"all", "pg", "main", *map(printable, HOSTILE)}


def test_names_that_look_like_placeholders_stay_names():
    profile = sampled({"pg;TITLE;n0000001": 1, "pg;n0000005": 1}, name="TITLE")
    assert boxes(flame_svg(make_view(profile))).keys() == {"all", "pg", "TITLE", "n0000001", "n0000005"}


@pytest.mark.parametrize("output", ["no XML", '<svg xmlns="http://www.w3.org/2000/svg"><text>TITLE</text></svg>'])
def test_an_svg_of_an_unknown_form_is_an_error(tmp_path, monkeypatch, output):
    (tmp_path / "flamegraph.pl").write_text(f"my @stacks = <STDIN>; print '{output}';")
    monkeypatch.setenv("FLAMEGRAPH_DIR", str(tmp_path))
    with pytest.raises(PgdrillError, match="a form that is not known"):
        flame_svg(make_view(sampled({"pg;a": 1})))


def test_hover_zoom_and_search_work_in_a_browser(tmp_path, browser):
    (tmp_path / "flame.svg").write_text(flame_svg(make_view(HOSTILE_PROFILE)))
    with browser.new_page() as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        page.goto((tmp_path / "flame.svg").as_uri())
        groups = {
            group.locator("title").text_content().rpartition(" (")[0]: group
            for group in page.locator("g:has(> title)").all()
        }
        for name in map(printable, HOSTILE):
            groups[name].dispatch_event("mouseover")
            assert name in page.locator("#details").text_content()
        box = groups["a<b>&c"].locator("rect")
        fill = box.get_attribute("fill")
        page.evaluate("search('a<b')")
        assert box.get_attribute("fill") != fill
        groups["a<b>&c"].dispatch_event("click")
        assert float(box.get_attribute("width")) == pytest.approx(1180, abs=1)
        assert groups["a<b>&c"].locator("text").text_content().strip() == "a<b>&c"
        assert errors == []


def test_a_long_legend_is_whole_and_lies_between_the_edges_and_above_the_boxes(tmp_path, visit):
    view = make_view(sampled({"pg;a;b": 1}))
    view.notes.append(" ".join(["This note is far too long for one line."] * 12))
    (tmp_path / "flame.svg").write_text(flame_svg(view))
    page = visit((tmp_path / "flame.svg").as_uri())
    assert " ".join(page.locator("tspan").all_text_contents()).endswith(view.notes[-1])
    top = min(rect.bounding_box()["y"] for rect in page.locator("g rect").all())
    for line in page.locator("tspan").all():
        area = line.bounding_box()
        assert area["x"] >= 0 and area["x"] + area["width"] <= 1200 and area["y"] + area["height"] <= top
