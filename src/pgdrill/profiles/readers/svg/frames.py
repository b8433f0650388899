"""The frames of a flame graph: what each box's tooltip says, and where the box lies."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from pgdrill.profiles.frames import on_one_line
from pgdrill.profiles.profile import BadProfile, check_depth
from pgdrill.profiles.readers.svg.markup import Box

# NAME (1,234 samples, 5.67%), to which a differential graph adds "; +0.12%".
_FIGURES = re.compile(
    r"(?P<name>.*) \(<?(?P<count>\d[\d,]{0,39}(?:\.\d+)?) (?P<unit>.*), <?(?P<percent>[\d.]+)%"
    r"(?P<change>; [-+]?[\d.]+%)?\)",
    re.S,
)
_MAX_FIGURES_LENGTH = 200
_LENGTH = re.compile(r"\s*(-?\d{1,20}(?:\.\d*)?|-?\.\d+)(?:%|px)?\s*")
_ROOT_NAMES = ("all", "all samples")
_STEPS = 10_000  # Pixels and percentages become whole numbers of these steps, so that edges compare exactly.


class Tooltip(NamedTuple):
    name: str
    weight: float
    unit: str
    percent: str
    is_differential: bool


@dataclass(slots=True, eq=False)
class Frame:
    tooltip: Tooltip
    left: int
    right: int
    callees: list["Frame"] = field(default_factory=list, repr=False)

    @property
    def width(self) -> int:
        return self.right - self.left


class Graph(NamedTuple):
    rows: list[list[Frame]]  # from the root's row on, each from left to right
    resolution: int  # the step to which positions were rounded; 0 if they are exact

    @property
    def root(self) -> Frame:
        return self.rows[0][0]

    @property
    def frames(self) -> list[Frame]:
        return [frame for row in self.rows for frame in row]


def parse_tooltip(text: str) -> Tooltip | None:
    start = max(0, len(text) - _MAX_FIGURES_LENGTH)
    figures = _FIGURES.fullmatch(text, start)
    if not figures:
        return None
    count = figures["count"].replace(",", "")
    name = on_one_line(text[: figures.end("name")]).replace(";", ":")
    weight = float(count) if "." in count else int(count)
    return Tooltip(name, weight, figures["unit"], figures["percent"], bool(figures["change"]))


def graph_of(boxes: list[Box]) -> Graph:
    # inferno also gives each position as a count, which is exact, and which zooming leaves alone.
    is_exact = all("fg:x" in box.rect and "fg:w" in box.rect for box in boxes)
    by_height: dict[float, list[Frame]] = defaultdict(list)
    for text, rect in boxes:
        tooltip = parse_tooltip(text)
        if tooltip is None:
            raise BadProfile(f"is a flame graph in which a frame's tooltip gives no weight: {text[:60]}")
        if is_exact:
            left, width = (round(_length(rect, name)) for name in ("fg:x", "fg:w"))
        else:
            left, width = (round(_length(rect, name) * _STEPS) for name in ("x", "width"))
        by_height[round(_length(rect, "y"), 1)].append(Frame(tooltip, left, left + width))
    check_depth(len(by_height) - 1)
    rows = [sorted(by_height[y], key=lambda frame: (frame.left, frame.right)) for y in sorted(by_height, reverse=True)]
    if _root_score(rows[-1]) > _root_score(rows[0]):  # An icicle graph has its root at the top.
        rows.reverse()
    if not _root_score(rows[0]):
        raise BadProfile("is a flame graph without the one root frame `all`, so its direction is not known")
    if is_exact:
        return Graph(rows, 0)
    return Graph(rows, 1 if "%" in boxes[0].rect.get("width", "") else _STEPS // 10)


def _length(rect: dict[str, str], name: str) -> float:
    """Return a rectangle's attribute. In a graph that was saved while zoomed in, return the value from before."""
    text = rect.get(f"_orig_{name}") or rect.get(f"fg:orig_{name}") or rect.get(name, "0")
    length = _LENGTH.fullmatch(text)
    if not length:
        raise BadProfile(f"is a flame graph in which a frame's {name} is not a number: {text[:60]}")
    return float(length[1])


def _root_score(row: list[Frame]) -> int:
    """Rate a row as the root's. A function can be called `all` too, but its share would be written as 100.00%."""
    tooltip = row[0].tooltip
    if len(row) > 1 or tooltip.name not in _ROOT_NAMES or row[0].width <= 0:
        return 0
    return 2 if tooltip.percent == "100" else 1
