"""What the text of pgbench's scripts tells of whether every transaction sends the same notifications."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from pathlib import Path

_LONGEST = 100_000
_QUOTED_OR_COMMENT = re.compile(r"'(?:[^']|'')*'|\"[^\"]*\"|--[^\n]*|/\*.*?\*/", re.S)
_HARMLESS_COMMAND = re.compile(r"^\s*\\(?:set|sleep)\s.*$", re.M)
_CHANNEL = r"(?:[\w\"]|:client_id\b)+"
_SILENT = re.compile(r"(?:begin|start transaction|commit|end|(?:un)?listen \S+)?")
_NOTIFY = re.compile(rf"notify {_CHANNEL}(?: ?, ?'(?P<payload>:?)')?")
_CALL = re.compile(r"select pg_notify ?\( ?''(?: ?\|\| ?:client_id)? ?,(?:'' ?|(?P<payload>[^;]*))\)")
_PURE = re.compile(r"\b(?:txid_current|pg_current_xact_id|repeat|md5|random|now|clock_timestamp) ?\(")
_CHANCE = re.compile(r"\\if\b|\brandom ?\(")


class Shape(Enum):
    FIXED = auto()
    """Nothing but plain NOTIFYs, so all transactions send alike."""
    RANDOM = auto()
    """It branches or draws lots, so a rare transaction may send what no census meets."""
    UNKNOWN = auto()


def shape_of(files: Sequence[Path], builtins: Sequence[str]) -> Shape:
    if len(files) + len(builtins) > 1:
        return Shape.RANDOM
    if not (files and files[0].is_file() and files[0].stat().st_size <= _LONGEST):
        return Shape.UNKNOWN
    return shape_of_text(files[0].read_text(errors="replace"))


def shape_of_text(script: str) -> Shape:
    text = _QUOTED_OR_COMMENT.sub(_emptied, _HARMLESS_COMMAND.sub("", script)).lower()
    statements = [" ".join(one.split()).replace(", ", ",") for one in text.split(";")]
    sending = [_NOTIFY.fullmatch(one) or _CALL.fullmatch(one) for one in statements if not _SILENT.fullmatch(one)]
    payloads = [match["payload"] for match in sending if match]
    foldable = len(payloads) > 1 and any(payloads)  # two that vary may now and then be equal
    opaque = any(re.search(r"\(|\\|\b(?:from|where|select)\b", _PURE.sub("", one or "")) for one in payloads)
    if len(payloads) == len(sending) and not foldable and not opaque:
        return Shape.FIXED
    return Shape.RANDOM if _CHANCE.search(text) else Shape.UNKNOWN


def _emptied(match: re.Match[str]) -> str:
    """A colon stays, since pgbench puts its variables into quoted text too."""
    quote = match[0][0]
    return quote + ":" * (":" in match[0]) + quote if quote in "'\"" else " "
