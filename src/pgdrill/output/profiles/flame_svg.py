"""Flame graphs, drawn by FlameGraph's flamegraph.pl.

It is given numbers in place of names, and the names, costs and colours are put into its SVG afterwards. Versions in
use let a backslash in a name escape into their script, turn `<` into `(`, take a number at the end of a name for a
weight, cut labels within a character, and colour a differential graph by self time alone.
"""

import html
import json
import re
import shutil
import zlib
from collections.abc import Callable, Iterator

from pgdrill.errors import PgdrillError, Unavailable
from pgdrill.profiles.diff.compare import Diff
from pgdrill.profiles.diff.noise import Change
from pgdrill.profiles.flames import Box, diff_boxes, flame_boxes
from pgdrill.profiles.profile import KERNEL
from pgdrill.profiles.views.view import View
from pgdrill.system import process
from pgdrill.system.flamegraph import INSTALL_HINT, find_flamegraph
from pgdrill.system.text import printable
from pgdrill.tables import number

MIN_PERCENT = 0.1

Colour = tuple[int, int, int]

_PARTS = 10**9
_CHARACTER_WIDTH = 12 * 0.59  # flamegraph.pl's font size and its estimate of a character's width
_BOX = re.compile(
    r"(<g(?: [^<>]*)?>)\s*<title>(?:n(\d+)|all) \([^<]*</title>\s*(<rect [^<>]*>)\s*(<text [^<>]*)>.*?</g>", re.S
)
_STYLE = '<style type="text/css">g text { font: 12px Verdana, sans-serif; }</style>\n'
_GREY = (204, 204, 204)
_MORE = ((253, 205, 180), (232, 88, 60))
_LESS = ((198, 222, 245), (84, 152, 222))
_CPU = ((238, 112, 66), (250, 196, 84))
_OFF_CPU = ((104, 160, 232), (166, 208, 244))
_KERNEL = ((176, 164, 196), (214, 204, 224))


def flame_svg(view: View, min_percent: float = MIN_PERCENT, depth: int | None = None) -> str:
    def describe(box: Box) -> str:
        cost = f"{box.cost:,}" if isinstance(box.cost, int) else number(box.cost)
        return f"{cost} {view.scale.unit}, {box.percent:.2f}%"

    def colour(box: Box) -> Colour:
        palette = _KERNEL if box.name.endswith(KERNEL) else _OFF_CPU if view.profile.off_cpu else _CPU
        return _blend(palette, zlib.crc32(printable(box.name).encode()) % 256 / 255)

    boxes = flame_boxes(view, min_percent, depth)
    title = f"{view.profile.name}{', off-CPU' if view.profile.off_cpu else ''}"
    legend = f"Width: {view.scale.unit}, {number(boxes[0].cost)} in all."
    if any(box.name.endswith(KERNEL) for box in boxes):
        legend += " Violet: the kernel."
    return _draw(boxes, title, " ".join([legend, *view.notes]), describe, colour)


def diff_svg(diff: Diff, min_percent: float = MIN_PERCENT) -> str:
    def describe(box: Box) -> str:
        assert box.change and box.own_change
        return f"{_describe_change(box.change)}; self {_describe_change(box.own_change)}; {diff.unit}"

    def colour(box: Box) -> Colour:
        assert box.change
        if not box.change.significant:
            return _GREY
        return _blend(_MORE if box.change.excess > 0 else _LESS, box.change.strength)

    title = f"From {diff.before.profile.name} to {diff.after.profile.name}"
    legend = "Red: costs more. Blue: costs less, or is gone. Grey: within noise and drift. Width: the larger side."
    if diff.absolute:
        legend = f"{number(diff.whole.before)} to {number(diff.whole.after)} {diff.unit}. {legend}"
    else:
        legend = f"Shares of each total. {legend}"
    return _draw(diff_boxes(diff, min_percent), title, legend, describe, colour)


def _describe_change(change: Change) -> str:
    return f"{number(change.before)} to {number(change.after)}" + (f", {change.verdict}" if change.verdict else "")


def _blend(ends: tuple[Colour, Colour], fraction: float) -> Colour:
    red, green, blue = (round(low + (high - low) * fraction) for low, high in zip(*ends, strict=True))
    return red, green, blue


def _draw(
    boxes: list[Box], title: str, legend: str, describe: Callable[[Box], str], colour: Callable[[Box], Colour]
) -> str:
    def fill_in(found: re.Match[str]) -> str:
        group, index, rect, text = found.groups()
        if int(index or 0) == len(boxes):
            return ""
        box = boxes[int(index or 0)]
        name = printable(box.name)
        info = f"{name} ({printable(describe(box))})"
        # Older versions show and search this handler's argument.
        group = re.sub(r'onmouseover="s\(\'[^"]*"', lambda _: f'onmouseover="s({_script_text(info)})"', group)
        rect = re.sub(r'fill="[^"]*"', 'fill="#{:02x}{:02x}{:02x}"'.format(*colour(box)), rect)
        text = re.sub(r' (?:text-anchor|font-size|font-family|fill)="[^"]*"', "", text).rstrip()
        return f"{group}<title>{_xml(info)}</title>{rect}{text}>{_xml(_label(name, rect))}</text></g>"

    drawing, count = _BOX.subn(fill_in, _run_flamegraph(boxes))
    if not count:
        raise PgdrillError(f"{find_flamegraph()} drew an SVG of a form that is not known; {INSTALL_HINT}")
    heading = f'{_xml(printable(title))}<tspan x="600" dy="16" font-size="11">{_xml(printable(legend))}</tspan>'
    drawing = drawing.replace(">TITLE</text>", f">{heading}</text>", 1)
    return drawing.replace("<script", _STYLE + "<script", 1)


def _run_flamegraph(boxes: list[Box]) -> str:
    script = find_flamegraph()
    if script is None:
        raise Unavailable(f"flamegraph.pl is missing: {INSTALL_HINT}")
    if not shutil.which("perl"):
        raise Unavailable("flamegraph.pl needs perl, which is not installed")
    argv = ["perl", str(script), "--title", "TITLE", "--minwidth", "0", "--width", "1200", "--colors", "io"]
    same_order = {"PERL_HASH_SEED": "0", "PERL_PERTURB_KEYS": "0"}
    return process.run(argv, feed="".join(_numbered_stacks(boxes)).encode(), timeout=300, env=same_order).stdout


def _numbered_stacks(boxes: list[Box]) -> Iterator[str]:
    own = [round(box.width * _PARTS) for box in boxes]
    parents: list[int] = []
    for index, box in enumerate(boxes):
        parents[box.depth :] = [index]
        if box.depth:
            own[parents[-2]] -= own[index]
    path: list[str] = []
    highest = max(boxes, key=lambda box: box.depth)
    for index, box in enumerate(boxes):
        path[box.depth :] = [f"n{index:07}"]
        if own[index] > 1000:  # rounding leaves a few parts to a box that has no time of its own
            yield f"{';'.join(path[1:])} {own[index]}\n"
        if box is highest:  # one more box, which is then taken out, makes room for the legend
            yield f"{';'.join([*path[1:], f'n{len(boxes):07}'])} 1\n"


def _label(name: str, rect: str) -> str:
    width = re.search(r'width="([\d.]+)"', rect)
    room = int(float(width[1]) / _CHARACTER_WIDTH) if width else 0
    return "" if room < 3 else name if len(name) <= room else name[: room - 2] + ".."


def _xml(text: str) -> str:
    """As ASCII, so that the file means the same in any encoding."""
    return html.escape(text, quote=False).replace('"', "&quot;").encode("ascii", "xmlcharrefreplace").decode()


def _script_text(text: str) -> str:
    return _xml("'" + json.dumps(text)[1:-1].replace("'", "\\'") + "'")
