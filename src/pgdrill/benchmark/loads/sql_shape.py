"""Tell from the text of pgbench's scripts whether every transaction sends the same notifications."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from pathlib import Path

_MAX_SCRIPT_BYTES = 100_000
_QUOTED_OR_COMMENT = re.compile(r"'(?:[^']|'')*'|\"[^\"]*\"|--[^\n]*|/\*.*?\*/", re.S)
_HARMLESS_COMMAND = re.compile(r"^\s*\\(?:set|sleep)\s.*$", re.M)
_CHANNEL = r"(?:[\w\"]|:client_id\b)+"
_SILENT = re.compile(r"(?:begin|start transaction|commit|end|(?:un)?listen \S+)?")
_NOTIFY = re.compile(rf"notify {_CHANNEL}(?: ?, ?'(?P<payload>:?)')?")
_PG_NOTIFY = re.compile(r"select pg_notify ?\( ?''(?: ?\|\| ?:client_id)? ?,(?:'' ?|(?P<payload>[^;]*))\)")
_HARMLESS_FUNCTION = re.compile(r"\b(?:txid_current|pg_current_xact_id|repeat|md5|random|now|clock_timestamp) ?\(")
_OPAQUE = re.compile(r"\(|\\|\b(?:from|where|select)\b")
_BRANCH_OR_RANDOM = re.compile(r"\\if\b|\brandom ?\(")


class Shape(Enum):
    FIXED = auto()  # The script has only plain NOTIFYs, so all transactions send the same.
    RANDOM = auto()  # It branches or calls random(), so a rare transaction may send something that the census missed.
    UNKNOWN = auto()


def shape_of(files: Sequence[Path], builtins: Sequence[str]) -> Shape:
    if len(files) + len(builtins) > 1:
        return Shape.RANDOM
    if not (files and files[0].is_file() and files[0].stat().st_size <= _MAX_SCRIPT_BYTES):
        return Shape.UNKNOWN
    return shape_of_text(files[0].read_text(errors="replace"))


def shape_of_text(script: str) -> Shape:
    text = _QUOTED_OR_COMMENT.sub(_blank_out, _HARMLESS_COMMAND.sub("", script)).lower()
    statements = [" ".join(statement.split()).replace(", ", ",") for statement in text.split(";")]
    notifies = [_NOTIFY.fullmatch(sql) or _PG_NOTIFY.fullmatch(sql) for sql in statements if not _SILENT.fullmatch(sql)]
    payloads = [match["payload"] or "" for match in notifies if match]
    may_fold = len(payloads) > 1 and any(payloads)  # Two payloads that vary may sometimes be equal.
    opaque = any(_OPAQUE.search(_HARMLESS_FUNCTION.sub("", payload)) for payload in payloads)
    if all(notifies) and not may_fold and not opaque:
        return Shape.FIXED
    return Shape.RANDOM if _BRANCH_OR_RANDOM.search(text) else Shape.UNKNOWN


def _blank_out(match: re.Match[str]) -> str:
    """Drop a comment, or empty a quoted text. A colon stays, since pgbench expands variables in quotes too."""
    quote = match[0][0]
    if quote not in "'\"":
        return " "
    return f"{quote}:{quote}" if ":" in match[0] else f"{quote}{quote}"
