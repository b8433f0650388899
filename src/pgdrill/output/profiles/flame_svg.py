"""Flame graphs, drawn by FlameGraph's flamegraph.pl.

flamegraph.pl gets numbers in place of names, and the names, costs and colours are put into its SVG afterwards. Versions
in use let a backslash in a name escape into their script, turn `<` into `(`, take a number at the end of a name for a
weight, cut labels within a character, and colour a differential graph by self time alone.
"""

import json
import shutil
import textwrap
import zlib
from collections.abc import Callable, Iterator
from xml.etree import ElementTree

from pgdrill.errors import PgdrillError, Unavailable
from pgdrill.output.profiles.figures import percent_text, shown_change, shown_cost
from pgdrill.profiles.diff.compare import Diff
from pgdrill.profiles.diff.noise import Change
from pgdrill.profiles.flames import Box, diff_boxes, flame_boxes
from pgdrill.profiles.profile import KERNEL
from pgdrill.profiles.views.view import View
from pgdrill.system import process
from pgdrill.system.flamegraph import INSTALL_HINT, find_flamegraph
from pgdrill.system.text import printable
from pgdrill.tables import number

Colour = tuple[int, int, int]

_MIN_PERCENT = 0.1
_TOTAL_WEIGHT = 10**9  # the whole graph's weight in the stacks that flamegraph.pl reads
_CHARACTER_WIDTH = 12 * 0.59  # flamegraph.pl's font size and its estimate of a character's width
_LEGEND_WIDTH = 170  # the characters that fit on one line
_SVG = "http://www.w3.org/2000/svg"
_NAMESPACES = {"": _SVG}
_GREY = (204, 204, 204)
# A palette is the two colours that a box's colour lies between.
_MORE = ((253, 205, 180), (232, 88, 60))
_LESS = ((198, 222, 245), (84, 152, 222))
_CPU = ((238, 112, 66), (250, 196, 84))
_OFF_CPU = ((104, 160, 232), (166, 208, 244))
_KERNEL = ((176, 164, 196), (214, 204, 224))


def flame_svg(view: View, min_percent: float = _MIN_PERCENT, depth: int | None = None) -> str:
    user_palette = _OFF_CPU if view.profile.off_cpu else _CPU

    def describe(box: Box) -> str:
        return f"{number(shown_cost(view, box.weight))} {view.scale.unit}, {percent_text(view, box.weight)}"

    def colour(box: Box) -> Colour:
        palette = _KERNEL if box.name.endswith(KERNEL) else user_palette
        return _blend(palette, zlib.crc32(printable(box.name).encode()) % 256 / 255)

    boxes = flame_boxes(view, min_percent, depth)
    title = ", ".join(filter(None, [view.profile.name, "off-CPU" if view.profile.off_cpu else view.profile.qualifier]))
    legend = f"Width: {view.scale.unit}, {number(view.cost(boxes[0].weight))} in all."
    if any(box.name.endswith(KERNEL) for box in boxes):
        legend += " Violet: the kernel."
    return _draw(boxes, title, " ".join([legend, *view.notes]), describe, colour)


def diff_svg(diff: Diff) -> str:
    def describe(box: Box) -> str:
        assert box.change and box.own_change
        return f"{_describe_change(diff, box.change)}; self {_describe_change(diff, box.own_change)}; {diff.unit}"

    def colour(box: Box) -> Colour:
        assert box.change
        if not box.change.significant:
            return _GREY
        return _blend(_MORE if box.change.excess > 0 else _LESS, box.change.strength)

    if not diff.tree.width:
        raise PgdrillError("there is no flame graph to draw, because both profiles have only idle time")
    title = ", ".join(filter(None, [f"From {diff.before.profile.name} to {diff.after.profile.name}", diff.qualifier]))
    legend = "Red: costs more. Blue: costs less, or is gone. Grey: within noise and drift. Width: the larger side."
    totals = f"{number(diff.whole.before)} to {number(diff.whole.after)} {diff.unit}"
    legend = f"{totals}. {legend}" if diff.absolute else f"Shares of each total. {legend}"
    if diff.before.profile.off_cpu:
        legend = " ".join([legend, *diff.notes])
    return _draw(diff_boxes(diff, _MIN_PERCENT), title, legend, describe, colour)


def _describe_change(diff: Diff, change: Change) -> str:
    before, after, _ = map(number, shown_change(diff, change))
    return f"{before} to {after}" + (f", {change.verdict}" if change.verdict else "")


def _blend(palette: tuple[Colour, Colour], fraction: float) -> Colour:
    red, green, blue = (round(low + (high - low) * fraction) for low, high in zip(*palette, strict=True))
    return red, green, blue


def _draw(
    boxes: list[Box], title: str, legend: str, describe: Callable[[Box], str], colour: Callable[[Box], Colour]
) -> str:
    lines = textwrap.wrap(printable(legend), _LEGEND_WIDTH)
    # Each line of the legend gets its room from one more box on top of the graph, which is then removed.
    spacers = [_numbered(len(boxes) + index) for index in range(len(lines))]
    try:
        svg = ElementTree.fromstring(_run_flamegraph(boxes, spacers))
        heading = _find(svg, "text[.='TITLE']")
        heading.text = printable(title)
        for line in lines:
            ElementTree.SubElement(heading, "tspan", {"x": "600", "dy": "16", "font-size": "11"}).text = line
        frames = _find(svg, ".//g[title]/..")
        groups = {_frame_name(group): group for group in frames.findall("g[title]", _NAMESPACES)}
        for spacer in spacers:
            frames.remove(groups[spacer])
        for index, box in enumerate(boxes):
            if _numbered(index) in groups:
                _fill_in_box(groups[_numbered(index)], printable(box.name), printable(describe(box)), colour(box))
    except (ElementTree.ParseError, KeyError) as error:
        raise PgdrillError(f"{find_flamegraph()} drew an SVG of a form that is not known; {INSTALL_HINT}") from error
    ElementTree.SubElement(svg, "style", type="text/css").text = "g text { font: 12px Verdana, sans-serif; }"
    ElementTree.register_namespace("", _SVG)
    # ASCII means the same whichever encoding a viewer assumes.
    drawing: bytes = ElementTree.tostring(svg, encoding="us-ascii", xml_declaration=True)
    return drawing.decode() + "\n"


def _find(parent: ElementTree.Element, path: str) -> ElementTree.Element:
    element = parent.find(path, _NAMESPACES)
    if element is None:
        raise KeyError(path)
    return element


def _frame_name(group: ElementTree.Element) -> str:
    return group.findtext("title", "", _NAMESPACES).partition(" ")[0]


def _fill_in_box(group: ElementTree.Element, name: str, description: str, colour: Colour) -> None:
    tooltip = f"{name} ({description})"
    _find(group, "title").text = tooltip
    if "onmouseover" in group.attrib:  # Older versions show and search this handler's argument.
        group.set("onmouseover", f"s({json.dumps(tooltip)})")
    rect, label = _find(group, "rect"), _find(group, "text")
    rect.set("fill", f"#{bytes(colour).hex()}")
    # One style sheet sets the font of all labels, which keeps the file small.
    label.attrib = {"x": label.attrib["x"], "y": label.attrib["y"]}
    max_characters = int(float(rect.attrib["width"]) / _CHARACTER_WIDTH)
    shortened = name if len(name) <= max_characters else name[: max_characters - 2] + ".."
    label.text = shortened if max_characters >= 3 else ""


def _run_flamegraph(boxes: list[Box], spacers: list[str]) -> str:
    script = find_flamegraph()
    if script is None:
        raise Unavailable(f"flamegraph.pl is missing: {INSTALL_HINT}")
    if not shutil.which("perl"):
        raise Unavailable("flamegraph.pl needs perl, which is not installed")
    argv = ["perl", str(script), "--title", "TITLE", "--minwidth", "0", "--width", "1200", "--colors", "io"]
    same_order = {"PERL_HASH_SEED": "0", "PERL_PERTURB_KEYS": "0"}
    stacks = "".join(_numbered_stacks(boxes, spacers))
    return process.run(argv, feed=stacks.encode(), timeout=300, env=same_order).stdout


def _numbered(index: int) -> str:
    """Return the name that flamegraph.pl knows a box by. It sorts by name, and always calls the root "all"."""
    return f"n{index:07}" if index else "all"


def _numbered_stacks(boxes: list[Box], spacers: list[str]) -> Iterator[str]:
    own_weights = [round(box.width * _TOTAL_WEIGHT) for box in boxes]
    path: list[int] = []
    for index, box in enumerate(boxes):
        path[box.depth :] = [index]
        if box.depth:
            own_weights[path[-2]] -= own_weights[index]
    highest = max(boxes, key=lambda box: box.depth)
    for index, box in enumerate(boxes):
        path[box.depth :] = [index]
        stack = [_numbered(ancestor) for ancestor in path[1:]]
        if own_weights[index] > 1000:  # Rounding leaves a little weight to a box that has no time of its own.
            yield f"{';'.join(stack)} {own_weights[index]}\n"
        if box is highest:
            yield f"{';'.join([*stack, *spacers])} 1\n"
