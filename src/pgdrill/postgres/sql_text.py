"""Read and write PostgreSQL's SQL as text.

The lexer is written here because the server cuts long statements short, and a literal must not show even then.
sqlparse reads the inside of a string that has no end as code, and Pygments does so after an escaped quote.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple, cast

from pgdrill.system.text import printable

MAX_NAME_BYTES = 63
_MAX_SHAPE_LENGTH = 300

TokenKind = Literal["string", "number", "parameter", "name", "word", "symbol", "unreadable"]

_LETTER = r"A-Za-z_\x80-\U0010ffff"
# What `\'` means in a plain string depends on a setting of the session, so the text is unreadable from there on.
# The same goes for a comment within a comment.
_TOKEN = re.compile(
    rf"""
      (?P<space>[ \t\n\r\f\v]+ | --[^\n\r]* | /\*(?:(?!/\*).)*?\*/)
    | (?P<string>[eE]'(?:[^'\\]|\\.|'')*' | (?:[bBxXnN]|[uU]&)?'(?:[^'\\]|\\[^']|'')*'
        | \$(?P<tag>(?:[{_LETTER}][{_LETTER}0-9]*)?)\$.*?\$(?P=tag)\$)
    | (?P<parameter>\$[0-9]+)
    | (?P<name>"(?:[^"]|"")*")
    | (?P<word>[{_LETTER}][{_LETTER}0-9$]*)
    | (?P<number>\.?[0-9][0-9A-Za-z_.]*)
    | (?P<unreadable>(?:['"$]|/\*).*)
    | (?P<symbol>:=|::|\|\||.)
    """,
    re.VERBOSE | re.DOTALL,
)
_LIST_OF_LITERALS = re.compile(r"\?(?: ?, ?\?){3,}")
_REPEATED_ROW = re.compile(r"(\([?, .]+\))(?: ?, ?\1)+")


class Token(NamedTuple):
    kind: TokenKind
    text: str
    follows_space: bool = False

    @property
    def word(self) -> str:
        """A keyword or an unquoted name as the server folds it, or a symbol. Empty for any other token."""
        return fold_case(self.text) if self.kind in ("word", "symbol") else ""

    @property
    def name(self) -> str:
        """The name that this token stands for, or ""."""
        if self.kind == "name":
            return self.text[1:-1].replace('""', '"')
        return self.word if self.kind == "word" else ""

    @property
    def plain_string(self) -> str | None:
        """The value of a string in single quotes that has no prefix."""
        return self.text[1:-1].replace("''", "'") if self.kind == "string" and self.text.startswith("'") else None


def tokens(sql: str) -> Iterator[Token]:
    """Yield the tokens, without spaces and comments."""
    follows_space = False
    for match in _TOKEN.finditer(sql):
        if match.lastgroup != "space":
            yield Token(cast(TokenKind, match.lastgroup), match[0], follows_space)
        follows_space = match.lastgroup == "space"


def shape(sql: str) -> str:
    """Return a statement on one line, without its comments, and with a question mark for each literal."""
    parts = []
    for token in tokens(sql):
        text = "?" if token.kind in ("string", "number") else token.text
        parts += [" " if token.follows_space else "", "..." if token.kind == "unreadable" else text]
    return _REPEATED_ROW.sub(r"\1", _LIST_OF_LITERALS.sub("?, ...", "".join(parts).strip()))


def shorten(statement: str) -> str:
    return statement if len(statement) <= _MAX_SHAPE_LENGTH else f"{statement[:_MAX_SHAPE_LENGTH]}..."


def fold_case(name: str) -> str:
    """Return a name as the server reads it without quotes."""
    return re.sub("[A-Z]+", lambda match: match[0].lower(), name)


def quote_name(*parts: str) -> str:
    """Return a name, or a schema and a name, for SQL. A character that a terminal would not show is escaped."""
    return ".".join(_quoted_name(part) for part in parts)


def quote_string(text: str) -> str:
    """Return a literal that means the same whatever standard_conforming_strings is."""
    if printable(text) == text and "\\" not in text:
        return "'" + text.replace("'", "''") + "'"
    return "E'" + _escaped(text, r"\u").replace("'", "''") + "'"


def dollar_quote(body: str) -> str:
    tag = "$body$"
    while tag in body + "$":
        tag = f"{tag[:-1]}_$"
    return f"{tag}{body}{tag}"


def _quoted_name(name: str) -> str:
    prefix, text = ("", name) if printable(name) == name else ("U&", _escaped(name, "\\"))
    return prefix + '"' + text.replace('"', '""') + '"'


def _escaped(text: str, escape: str) -> str:
    doubled = text.replace("\\", "\\\\")
    return "".join(letter if printable(letter) == letter else f"{escape}{ord(letter):04x}" for letter in doubled)
