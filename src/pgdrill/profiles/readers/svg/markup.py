"""Find the boxes of a flame graph, with their tooltips, in an SVG or in a page that embeds one.

HTML's parser reads both. An XML parser would refuse much that flamegraph.pl writes: it escapes neither its title nor,
in older releases, names, and it cuts labels within a character. HTML's parser also expands and fetches nothing.
"""

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser
from typing import NamedTuple

from pgdrill.profiles.profile import MAX_DEPTH, MAX_LINE_BYTES, MAX_STACKS, BadProfile

_HANDLER = re.compile(r"s\('(.*)'\)", re.S)  # Before 2013 the tooltip was only the argument of a mouse handler.
_TAGS_PER_BOX = 12
_MAX_OTHER_TAGS = 200_000
_FEED_CHARACTERS = 1 << 20


class Box(NamedTuple):
    tooltip: str
    rect: dict[str, str]  # the attributes of its rectangle


@dataclass
class Drawing:
    """The contents of one outermost `svg` element."""

    boxes: list[Box] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)  # the text outside the boxes, from the heading on
    legend: list[str] = field(default_factory=list)  # the lines that pgdrill puts under its heading
    is_closed: bool = False


def find_drawings(markup: str) -> list[Drawing]:
    boxes = markup.count("<rect") + markup.count(":rect")
    if boxes > MAX_STACKS:
        raise BadProfile(f"has more than the limit of {MAX_STACKS:,} boxes")
    if markup.count("<") > _TAGS_PER_BOX * boxes + _MAX_OTHER_TAGS:
        raise BadProfile(f"is not a flame graph: it has more than the limit of {_MAX_OTHER_TAGS:,} tags beside boxes")
    parser = _Parser()
    # The parser is never closed: that only guesses at an unfinished tag, which can take quadratic time.
    for start in range(0, len(markup), _FEED_CHARACTERS):
        try:
            parser.feed(markup[start : start + _FEED_CHARACTERS])
        except (AssertionError, ValueError):  # The parser raises these for an unknown `<![` and an endless `&#`.
            raise BadProfile(f"has markup that cannot be read, in line {parser.getpos()[0]:,}") from None
        _check_length(len(parser.rawdata))
    return parser.drawings


def _check_length(characters: int) -> None:
    if characters > MAX_LINE_BYTES:
        raise BadProfile(f"has a tag or a text longer than the limit of {MAX_LINE_BYTES >> 20} MiB")


class _Parser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.drawings: list[Drawing] = []
        self._open_svgs = 0
        self._open_groups = 0
        self._text = ""  # since the last start tag
        self._tooltip = ""
        self._rect: dict[str, str] = {}

    def handle_decl(self, decl: str) -> None:
        if "[" in decl:
            raise BadProfile("declares XML entities, which no flame graph does; they are not expanded")

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "svg":
            if not self._open_svgs:
                self.drawings.append(Drawing())
            self._open_svgs += 1
        if not self._open_svgs:
            return
        attributes = {name: value or "" for name, value in attrs}
        if tag == "g":
            self._open_groups += 1
            self._tooltip, self._rect = _handler_text(attributes), {}
        elif tag == "rect":
            self._rect = attributes
            if tooltip := _handler_text(attributes):
                self._tooltip = tooltip
                self._end_box()
        elif tag == "tspan" and not self.drawings[-1].texts:
            self.drawings[-1].texts.append(self._text)
        self._text = ""
        if self._open_svgs + self._open_groups > MAX_DEPTH:
            raise BadProfile(f"has elements nested deeper than the limit of {MAX_DEPTH:,}")

    def handle_data(self, data: str) -> None:
        if self._open_svgs:
            self._text += data
            _check_length(len(self._text))

    def handle_endtag(self, tag: str) -> None:
        if not self._open_svgs:
            return
        tag, drawing = tag.rpartition(":")[2], self.drawings[-1]
        if tag == "title":
            self._tooltip = self._text.strip() if "\n" in self._text else self._text
        elif tag == "text" and not self._tooltip:
            drawing.texts.append(self._text)
        elif tag == "tspan":
            drawing.legend.append(self._text)
        elif tag in ("g", "a"):
            self._open_groups -= tag == "g"
            self._end_box()
        elif tag == "svg":
            self._open_svgs -= 1
            drawing.is_closed = not self._open_svgs
        self._text = ""

    def _end_box(self) -> None:
        if self._tooltip and self._rect:
            self.drawings[-1].boxes.append(Box(self._tooltip, self._rect))
        self._tooltip, self._rect = "", {}


def _handler_text(attributes: dict[str, str]) -> str:
    call = _HANDLER.fullmatch(attributes.get("onmouseover", ""))
    return call[1].replace("\\'", "'") if call else ""
