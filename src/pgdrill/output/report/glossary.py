"""The terms of docs/glossary.md, and the buttons that explain them where they stand on the page."""

import functools
import re
from dataclasses import dataclass, field

from markupsafe import Markup, escape

from pgdrill.system.invocation import with_own_commands
from pgdrill.system.paths import GLOSSARY
from pgdrill.system.text import printable_lines

# In a sentence these words often mean something else, so they are explained only where they stand alone.
_ORDINARY_WORDS = {
    *("low", "high", "better", "worse", "faster", "slower", "same", "unclear", "invalid"),
    *("block", "build", "kill", "pass", "ratio", "role", "scenario", "self"),
}
_CODE_OR_QUOTED = re.compile(r'(`[^`]*`|"[^"]*")')


@dataclass(frozen=True)
class Entry:
    names: tuple[str, ...]
    meaning: str

    @property
    def id(self) -> str:
        return "term-" + re.sub(r"\W+", "-", self.names[0].lower()).strip("-")


@functools.cache
def entries() -> dict[str, Entry]:
    """Return the glossary's entries by each of their names, in lower case."""
    by_name: dict[str, Entry] = {}
    for names, meaning in re.findall(r"^(\*\*.*?\*\*): (.*(?:\n.+)*)", GLOSSARY.read_text(encoding="utf-8"), re.M):
        entry = Entry(tuple(re.findall(r"\*\*(.*?)\*\*", names)), " ".join(meaning.split()))
        by_name |= {name.lower(): entry for name in entry.names}
    return by_name


@functools.cache
def _term_pattern() -> re.Pattern[str]:
    """Match a term or its plural, but not a part of a name such as `slow-listener` or `max_wal_size`."""
    names = sorted(entries().keys() - _ORDINARY_WORDS, key=len, reverse=True)
    alternatives = "|".join(re.escape(name).replace(r"\ ", r"\s").replace("/", r"/\n?") for name in names)
    return re.compile(rf"(?<![\w.=-])(?P<name>{alternatives})(?:e?s)?(?![\w=-]|\.\w)", re.IGNORECASE)


@dataclass
class PageTerms:
    """Collects the entries that a page uses, while its template is rendered."""

    _used: set[Entry] = field(default_factory=set)

    def explainer(self) -> "Explainer":
        return Explainer(self._used)

    def used(self) -> list[Entry]:
        return [entry for entry in dict.fromkeys(entries().values()) if entry in self._used]


@dataclass
class Explainer:
    """Turns the texts of one table or notice into HTML. Each term gets a button the first time that it occurs."""

    _on_page: set[Entry]
    _explained: set[Entry] = field(default_factory=set)

    def __call__(self, text: str) -> Markup:
        """Commands are between backticks. Users' names are between double quotes, and are never taken for terms."""
        if entry := entries().get(text.strip().lower()):
            indent = text[: len(text) - len(text.lstrip())]
            return escape(indent) + self._button(entry, text.strip())
        return Markup().join(map(self._part, _CODE_OR_QUOTED.split(printable_lines(with_own_commands(text)))))

    def _part(self, text: str) -> Markup:
        if _CODE_OR_QUOTED.fullmatch(text):
            return Markup("<code>{}</code>").format(text[1:-1]) if text.startswith("`") else escape(text)
        html, position = Markup(), 0
        for match in _term_pattern().finditer(text):
            name = " ".join(match["name"].replace("/\n", "/").split()).lower()
            if entry := entries().get(name):  # Unicode has letters that match an i or an s, and are neither.
                html += text[position : match.start()] + self._button(entry, match[0])
                position = match.end()
        return html + text[position:]

    def _button(self, entry: Entry, text: str) -> Markup:
        if entry in self._explained:
            return escape(text)
        self._explained.add(entry)
        self._on_page.add(entry)
        return Markup('<button type="button" class="term" popovertarget="{}">{}</button>').format(entry.id, text)


def without_terms(text: str) -> Markup:
    """Return the HTML of a text in which nothing is explained, such as an explanation itself."""
    return Explainer(set(), set(entries().values()))(text)
