"""Keep the passwords and tokens that can be recognized out of a run's commands, settings and logs.

This is a guess, and not enough for publishing. `output/share/disclosure.py` decides what `share` gives out.
"""

import re
from collections.abc import Mapping

from pgdrill.system.credentials import HIDDEN, credential_shape

_NAME = (
    r"[\w.-]*(?:password|passwd|passphrase|pwd|secret|token|credential|api[_-]?key|[._]key(?![a-z_])|[._]pass\b)[\w.-]*"
)
_HARMLESS = re.compile(r"(?i)password_encryption|md5_password_warnings|passwordcheck\..*|.*_supports_reload|(old)?pwd")
_VALUE = r"""(?:'"'"'.*?'"'"'|'[^'\n]*'|"[^"\n]*"|[^\s'";&]+)"""
_ASSIGNMENT = re.compile(rf"(?i)(?<![\w.-])(?P<name>{_NAME})(?P<sign>\s?=\s?)(?P<value>{_VALUE})")
_QUOTED_WORD = re.compile(
    rf"(?i)(?P<before>(?<!\S)(?P<quote>['\"])(?:[\w.+-]+:)*(?P<name>{_NAME})=).*?(?P=quote)(?!\S)"
)
_OTHER_SECRETS = [
    re.compile(r"(?P<before>\b\w+://[^\s/:@]*:)[^\s/$]+(?=@)"),
    re.compile(r"(?i)(?P<before>\bpassword\s+')(?:[^'\n]|'')+(?=')"),
    re.compile(r"(?i)(?P<before>\bBearer\s+)[\w.~+/=-]+"),
    re.compile(r"(?i)(?P<before>(?<!\S)--(?:password|passphrase|secret|token|api-key) +)[^\s$'\"-]\S*"),
]


def redact(text: str) -> str:
    """Hide the secrets in a command line or a log. A value that only names a variable stays."""
    text = _ASSIGNMENT.sub(_hide_value, _QUOTED_WORD.sub(_hide_quoted_value, text))
    for pattern in _OTHER_SECRETS:
        text = pattern.sub(rf"\g<before>{HIDDEN}", text)
    return text


def redact_word(word: str) -> str:
    """Hide the secret in one argument. In NAME=VALUE, the value is the whole rest of the argument."""
    match = re.match(rf"(?i)(?:--\w+=)?(?:[\w.+-]+:)*\s*(?P<name>{_NAME})\s*=(?=.)", word)
    if match and _is_secret(match["name"]):
        return match[0] + HIDDEN
    redacted = redact(word)
    assignment = re.match(r"(?:--set=)?[\w.:+-]+=", redacted)
    return assignment[0] + HIDDEN if assignment and credential_shape(redacted) else redacted


def redact_settings(settings: Mapping[str, str]) -> dict[str, str]:
    return {name: redact_word(f"{name}={value}").partition("=")[2] for name, value in settings.items()}


def _hide_quoted_value(match: re.Match[str]) -> str:
    return f"{match['before']}{HIDDEN}{match['quote']}" if _is_secret(match["name"], match[0]) else match[0]


def _hide_value(match: re.Match[str]) -> str:
    quote = match["value"][0] if match["value"].startswith(("'", '"')) else ""
    if not _is_secret(match["name"], match["value"]) or (match["sign"] != "=" and not quote):  # as in SQL's `token = 5`
        return match[0]
    return f"{match['name']}{match['sign']}{quote}{HIDDEN}{quote}"


def _is_secret(name: str, value: str = "") -> bool:
    return not _HARMLESS.fullmatch(name.lstrip("-")) and not re.fullmatch(r'"?(?:[^=]*=)?(\$[\w{(].*|:\w+)"?', value)
