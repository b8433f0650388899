"""Stacks from the SVGs that the installed flamegraph.pl draws, and from those of inferno and pgdrill."""

import re
import subprocess
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.profiles import HOSTILE, STACKS, sampled

from pgdrill.output.profiles.flame_svg import diff_svg, flame_svg
from pgdrill.profiles.diff.compare import diff_profiles
from pgdrill.profiles.profile import COUNTS, MAX_DEPTH, SAMPLES, BadProfile, Divisor, Profile
from pgdrill.profiles.readers.folded import write_folded
from pgdrill.profiles.views.view import make_view
from pgdrill.system.flamegraph import find_flamegraph
from pgdrill.system.text import printable

SAMPLE = (STACKS / "attached/flamegraph_svg.svg").read_text()
INFERNO = (STACKS / "attached/inferno_svg.svg").read_text()
FOLDED = "all;f (12 samples, 1%) 1\ndb;main 30\ndb;main;a&b 1260\ndb;main;it's;all 420\n"
NAMES = st.sampled_from(["a", "b", "b.c", "bb", "all", "z(int)"])
PROFILES = st.dictionaries(st.lists(NAMES, min_size=1, max_size=4).map(tuple), st.integers(1, 3), min_size=8)


def draw(folded, *options):
    command = ["perl", find_flamegraph(), *options]
    return subprocess.run(command, input=folded, capture_output=True, text=True, check=True).stdout


def folded(profile):
    return write_folded(profile.stacks).decode()


def totals(stacks):
    by_call = Counter()
    for stack, weight in stacks.items():
        by_call.update({stack[: depth + 1]: weight for depth in range(len(stack))})
    return by_call


@pytest.mark.parametrize(
    "options",
    [["--inverted"], ["--hash", "--nametype", "X:", "--title", "a & <b"], ["--width", "333", "--height", "9"]],
    ids=lambda options: options[0],
)
def test_options_that_only_change_the_look(options, read):
    profile = read(draw(FOLDED, *options))
    assert (folded(profile), profile.problems) == (FOLDED, [])


@settings(max_examples=20)
@given(stacks=PROFILES, wide=st.sampled_from([1, 200_000]))
def test_no_frame_gets_a_wrong_caller_however_narrow_it_is(stacks, wide, read):
    stacks = {**stacks, ("b", "wide"): wide}
    profile = read(draw(write_folded(stacks).decode(), "--minwidth", "0"))
    assert totals(profile.stacks) <= totals(stacks)
    assert profile.total == sum(stacks.values())
    assert profile.stacks == stacks or (wide > 1 and "too narrow to tell" in profile.problems[0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;m 500000\nb;c 1\nb;d 500000\n", None),  # a has no weight left for c
        ("a 9\na;m 500000\nb 9\nb;c 1\nb;d 500000\n", None),  # c would not follow m
        ("a 9\na;b 500000\nb 9\nb;c 1\nb;c;e 1\nb;d 500000\n", "a 9\na;b 500000\nb 11\nb;d 500000\n"),
    ],
    ids=["weights", "order", "neither"],
)
def test_a_frame_on_the_edge_between_two_callers(text, expected, read):
    profile = read(draw(text, "--minwidth", "0"))
    assert folded(profile) == (expected or text)
    assert any("too narrow to tell" in problem for problem in profile.problems) == bool(expected)


def test_frames_that_were_not_drawn_stay_in_the_total(read):
    profile = read(draw("a;b 500\na;c 9\na;d 486\ne 5\n", "--minwidth", "20"))
    assert folded(profile) == "[not drawn] 5\na 9\na;b 500\na;d 486\n"
    assert ["too narrow to draw" in profile.problems[0], "0.5% of the graph" in profile.problems[1]] == [True, True]


def test_the_default_count_name_does_not_make_samples(read):
    assert (read(SAMPLE).unit, read(SAMPLE).samples, read(SAMPLE).assumed_sample_weight) == (COUNTS, None, 0)
    assert read(draw("a 70000001\nb 910000003\n")).assumed_sample_weight == 70_000_001


@pytest.mark.parametrize(
    ("name", "cost", "unit"), [("us", 1.711, "ms"), ("seconds", 1_711_000, "ms"), ("B", 1711, "B")]
)
def test_another_count_name_is_the_unit(name, cost, unit, read):
    view = make_view(read(draw(FOLDED, "--countname", name)))
    assert (view.total, view.cost(view.total), view.scale.unit) == (1711, pytest.approx(cost), unit)


def test_figures_that_a_factor_rounded_are_measured_instead(read):
    profile = read(draw("a;b 400\na;c 1400\nd 2200\n", "--factor", "0.001", "--countname", "ms"))
    assert profile.stacks == pytest.approx({("a", "b"): 0.4, ("a", "c"): 1.4, ("d",): 2.2}, abs=0.001)
    assert "measured from the widths" in profile.problems[0]


def test_a_differential_graph_gives_its_second_profile(read):
    profile = read(draw("a;b 10 30\na;c 20 1\n"))
    assert folded(profile) == "a;b 30\na;c 1\n"
    assert "differential" in profile.problems[0]


def test_a_reversed_graph_is_turned_around_if_it_is_whole(read):
    text = "_start;main;f 900\n_start;main;g;f 5\n"
    assert folded(read(draw(text, "--reverse"))) == text
    with pytest.raises(BadProfile, match="drawn with --reverse"):
        read(draw(text, "--reverse", "--minwidth", "20"))


@pytest.mark.parametrize(
    "change",
    [
        lambda svg: f"<!DOCTYPE html><p>x<br><svg><path/></svg>{svg[svg.index('<svg') :]}",
        lambda svg: f"Ignored 2 lines with invalid format\n{svg}",
        lambda svg: re.sub(
            r'<rect x="([\d.]+)"(.*?) width=', r'<rect x="0" _orig_x="\1"\2 width="9" _orig_width=', svg
        ),
        lambda svg: re.sub(r"<(/?)(svg|g|rect|title)\b", r"<\1svg:\2", svg),
        lambda svg: re.sub(r'<g .*?(onmouseover=".*?").*\n.*</title><rect', r"<rect \1", svg).replace("</g>", ""),
    ],
    ids=["in a page", "after a warning", "saved while zoomed", "with a prefix", "as before 2013"],
)
def test_other_markup_of_the_same_graph(change, read):
    assert change(SAMPLE) != SAMPLE
    assert read(change(SAMPLE)).stacks == read(SAMPLE).stacks


def test_an_older_inferno_has_only_percentages(read):
    assert read(re.sub(r' fg:[xw]="\d+"', "", INFERNO)).stacks == read(INFERNO).stacks


def test_pgdrills_own_graph_keeps_its_unit_and_its_names(read):
    counts = {"db;main": 317, "db;main;f_[k]": 1234, **{f"db;{name}": 41 for name in HOSTILE}}
    drawn = replace(sampled(counts), per=Divisor(3000, "NOTIFY"), off_cpu=True)
    view = make_view(read(flame_svg(make_view(drawn))))
    expected = {tuple(printable(stack).split(";")): count / 3 for stack, count in counts.items()}
    assert {stack: view.cost(weight) for stack, weight in view.stacks.items()} == pytest.approx(expected, abs=0.3)
    assert (view.scale.unit, view.profile.off_cpu, view.profile.samples) == ("us per NOTIFY", True, None)


def test_pgdrills_own_samples_are_samples_and_its_diff_is_refused(read):
    drawn = Profile({("a", "b"): 1234, ("a",): 7}, SAMPLES, 1241)
    profile = read(flame_svg(make_view(drawn)))
    assert (profile.stacks, profile.unit, profile.samples) == (drawn.stacks, SAMPLES, 1241)
    with pytest.raises(BadProfile, match="SVG of `pgdrill diff`"):
        read(diff_svg(diff_profiles(drawn, drawn)))


REFUSED = {
    "not a flame graph": '<svg><g><title>Sales</title><rect width="3"/></g></svg>',
    "neither an SVG nor": '<html><img src="flame.svg"></html>',
    "no stacks": "<svg><text>ERROR: No valid input provided to flamegraph.pl.</text></svg>",
    "cut short": SAMPLE[: SAMPLE.rindex("<g ")],
    "2 flame graphs": SAMPLE * 2,
    "gives no weight": SAMPLE.replace("<title>write (95 samples, 4.13%)", "<title>see the wiki"),
    "does not match its weight": SAMPLE.replace("(310 samples", "(900 samples"),
    "has no caller": SAMPLE.replace('x="1031.0"', 'x="300.0"'),
    "without the one root": SAMPLE.replace("all (", "top ("),
    "XML entities": '<!DOCTYPE svg [<!ENTITY a "b"><!ENTITY c "&a;&a;">]><svg><title>&c;</title></svg>',
    "nested deeper than the limit": "<svg>" + "<g>" * MAX_DEPTH,
    "tags beside boxes": "<svg>" + "<g/>" * 200_000,
    "markup that cannot be read": "<svg><title>&#" + "1" * 9000 + ";</title></svg>",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_recovered_is_refused_by_name(cause, read):
    with pytest.raises(BadProfile, match=cause):
        read(REFUSED[cause])
