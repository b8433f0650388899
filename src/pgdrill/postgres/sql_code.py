"""Tell from its text what a function or a statement notifies, writes to and calls. In doubt, it may do anything."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pgdrill.postgres.sql_text import Token, tokens

_OTHER_WORK = {"insert", "update", "delete", "merge", "truncate", "copy", "execute", "call", "raise", "assert"}
_OTHER_WORK |= {"create", "alter", "drop", "lock", "set", "refresh", "strict", "share", "listen", "unlisten"}
_BEFORE_STATEMENT = {"", ";", "begin", "then", "else", "loop", "atomic"}
MENTIONS_NOTIFY = re.compile(r"\b(?:pg_)?notify\b", re.IGNORECASE)
_NO_TOKEN = Token("symbol", "")

WrittenName = tuple[str, str]  # a schema, which is empty if none was written, and a name


class Channel(NamedTuple):
    text: str
    is_whole: bool  # or else only how its name begins


class Code:
    def __init__(self, text: str) -> None:
        self._tokens = list(tokens(text))

    def channels(self, variables: Mapping[str, str] | None = None) -> list[Channel]:
        """Return what it notifies. `variables` are those of a trigger, such as `tg_table_name` and `tg_argv[0]`."""
        found = []
        for index, token in enumerate(self._tokens):
            if token.name == "pg_notify" and self._at(index + 1).word == "(":
                found.append(self._evaluate(self._expression(index + 2), variables or {}))
            elif token.word == "notify" and self._at(index - 1).word in _BEFORE_STATEMENT and self._at(index + 1).name:
                found.append(Channel(self._at(index + 1).name, is_whole=True))
            elif token.kind in ("string", "unreadable") and self._is_dynamic and MENTIONS_NOTIFY.search(token.text):
                found.append(Channel("", is_whole=False))
        return list(dict.fromkeys(found))

    def called_functions(self) -> list[WrittenName]:
        """Return whatever looks like a call, which includes some keywords and tables."""
        calls = (index for index, token in enumerate(self._tokens) if token.name and self._at(index + 1).word == "(")
        return [
            (self._at(index - 2).name if self._at(index - 1).word == "." else "", self._at(index).name)
            for index in calls
        ]

    def written_tables(self) -> Iterator[tuple[WrittenName, str]]:
        """Yield each table with the event, which is empty if there may be several."""
        for index, token in enumerate(self._tokens):
            if token.word in ("insert", "update", "delete", "merge", "truncate", "copy"):
                start = index + 1
                while self._at(start).word in ("into", "from", "only", "table"):
                    start += 1
                first, dot, second = (self._at(start + offset) for offset in range(3))
                name = (first.name, second.name) if dot.word == "." else ("", first.name)
                may_do_more = token.word == "merge" or any(other.word == "conflict" for other in self._tokens)
                yield name, "" if may_do_more else token.word.replace("copy", "insert").upper()

    @property
    def has_other_work(self) -> bool:
        """Whether it may change data or raise an error by a statement of its own. What it calls is not considered."""
        return any(token.word in _OTHER_WORK or token.kind == "unreadable" for token in self._tokens)

    @property
    def keeps_the_row(self) -> bool:
        """Whether it returns NEW unchanged, as a BEFORE trigger must if it is to have no effect."""
        pairs = list(itertools.pairwise([_NO_TOKEN, *self._tokens]))
        assigns = any(token.name == "new" and before.word in _BEFORE_STATEMENT for before, token in pairs)
        returns_other = any(before.word == "return" and token.name != "new" for before, token in pairs)
        return not (assigns or returns_other or any(token.word in ("into", "alias") for token in self._tokens))

    @property
    def _is_dynamic(self) -> bool:
        return any(token.word == "execute" or token.kind == "unreadable" for token in self._tokens)

    def _at(self, index: int) -> Token:
        return self._tokens[index] if 0 <= index < len(self._tokens) else _NO_TOKEN

    def _expression(self, start: int) -> list[Token]:
        """Return the tokens up to the end of an argument or a statement."""
        depth, expression = 0, []
        for token in self._tokens[start:]:
            depth += (token.word == "(") - (token.word == ")")
            if depth < 0 or (depth == 0 and token.word in (",", ";")):
                break
            expression.append(token)
        return expression

    def _evaluate(self, expression: Sequence[Token], variables: Mapping[str, str]) -> Channel:
        """Join the parts of `a || b || c` for as long as they are known."""
        if len(expression) == 1:
            expression = self._value_of(expression[0]) or expression
        text = ""
        for is_operator, group in itertools.groupby(expression, lambda token: token.word == "||"):
            if is_operator:
                continue
            part = list(group)
            if [token.word for token in part[-2:]] in (["::", "text"], ["::", "name"], ["::", "varchar"]):
                part = part[:-2]
            value = part[0].plain_string if len(part) == 1 else None
            value = variables.get("".join(token.text.lower() for token in part)) if value is None else value
            if value is None:
                return Channel(text, is_whole=False)
            text += value
        return Channel(text, is_whole=bool(text))

    def _value_of(self, variable: Token) -> list[Token]:
        """Return what a variable is given where it is declared, if it is mentioned only there and once more."""
        places = [index for index, token in enumerate(self._tokens) if variable.name and token.name == variable.name]
        if len(places) != 2:
            return []
        declaration = self._expression(places[0])
        signs = [index for index, token in enumerate(declaration) if token.word in (":=", "=", "default")]
        return declaration[signs[0] + 1 :] if signs and self._at(places[0] - 1).word in ("declare", ";") else []
