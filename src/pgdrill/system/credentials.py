"""Tell whether a text looks as if it holds a credential.

This errs on the side of suspicion, since a file that it passes may go to a public list. Scanners of repositories, such
as detect-secrets, do the opposite: they go by quoted assignments, and so pass `PASSWORD E'x'` and `\\set password x`.
"""

import re

HIDDEN = "REDACTED"  # the placeholder for a value that was left out

_SHAPES = [
    ("a password in a URL", rf"://[^\s/:@]*:(?!{HIDDEN}@|\$\{{?\w+\}}?@)[^\s/]+@"),
    ("a user and a password", r"(?<!\S)(?:-[a-zA-Z]*u|--(?:proxy-)?user)[ =]?['\"]?[^\s:'\"]+:[^\s$]"),
    ("a password as an option", r"\b(?:sshpass|mysql\w*|mariadb|docker login)\b.{0,200} -p ?\S"),
    ("a password as an option", r"\bredis-cli\b.{0,200} -a "),
    ("an HTTP credential", rf"(?i)\b(?:authorization|cookie): *+(?!Bearer {HIDDEN})\S"),
    ("an HTTP credential", rf"(?i)\bbearer +(?!{HIDDEN})[\w.~+/-]{{6}}"),
    ("a private key", r"-----BEGIN [A-Z ]*PRIVATE KEY"),
    ("a password's hash", r"SCRAM-SHA-256\$\d|\bmd5[0-9a-f]{32}\b"),
    ("a line of .pgpass", r"(?<![\w:.])[\w.*/-]{1,100}:(?:\d{4,5}|\*):[\w*-]+:[\w*-]+:\S"),
    ("a service's token", r"\b(?:A[KS]IA[0-9A-Z]{16}|gh[opsur]_\w{16}|github_pat_|glpat-|xox[a-z]-)"),
    ("a service's token", r"\b(?:[sr]k[-_](?:live|test|proj|ant)[-_]|eyJ[\w-]{8,}\.)"),
    ("a webhook's address", r"hooks\.slack\.com/|/webhooks/\d"),
]
_RANDOM_WORD = re.compile(r"[A-Za-z0-9+]{20,}")
_ALWAYS_SECRET = r"passw(?:or)?d|pass_?phrase|secret|credential|api[_-]?key|(?:private|access)[_-]?key|pgpass"
_SOMETIMES_SECRET = r"(?<![a-z])(?:token|pass|pwd?|auth|pin)|[_.-]key"
_WORDS = re.compile(
    rf"{_ALWAYS_SECRET}"
    rf"|(?:{_SOMETIMES_SECRET})(?:=[^\s:]|:[-=]|['\"]?: ?['\"\w]|['\"]? ?(?:[=,]|to) ?e?['\"])"
    rf"|(?:\\set +|--)[\w-]{{0,60}}?(?:{_SOMETIMES_SECRET}) +(?!random\b)\S",
    re.IGNORECASE,
)
_HARMLESS = re.compile(r"password_encryption|md5_password_warnings|passwordcheck|--no-password|ssl_key_file", re.I)
_FROM_VARIABLE = re.compile(r"""\b\w+="?\$(?:\{(\w+)\}|(\w+))"?(?=\s|$)""")
_ASSIGNED_TEXT = re.compile(rf"""(?:{_ALWAYS_SECRET})\w{{0,30}}['"]? ?[=: ] ?E?['"][^'"%\s]{{4,}}['"]""", re.IGNORECASE)


def credential_in_script(text: str) -> str | None:
    """Describe the first suspect line of a shell script or SQL, as in "line 3 has a private key"."""
    assigned = set(re.findall(r"\b(\w+)=", text))

    def drop_if_inherited(match: re.Match[str]) -> str:
        """`PGPASSWORD=$GIVEN` holds no secret, unless the same file sets GIVEN."""
        return match[0] if (match[1] or match[2]) in assigned else ""

    for number, line in enumerate(text.split("\n"), 1):
        if kind := credential_shape(line):
            return f"line {number} has {kind}"
        if any(map(_is_random, _RANDOM_WORD.findall(line))):
            return f"line {number} has a long random word"
        if _WORDS.search(_HARMLESS.sub("", _FROM_VARIABLE.sub(drop_if_inherited, line))):
            return f"line {number} mentions a password, a key or a token"
    return None


def credential_in_patch(text: str) -> str | None:
    """Describe the first suspect line. Only added values count: PostgreSQL's source mentions passwords everywhere."""
    for number, line in enumerate(text.split("\n"), 1):
        if line.startswith((" ", "-", "@@")):
            continue
        if kind := credential_shape(line):
            return f"line {number} has {kind}"
        if _ASSIGNED_TEXT.search(line):
            return f"line {number} has a password or a key"
    return None


def credential_shape(text: str) -> str | None:
    """Name the kind of credential that the text's form alone reveals, such as "a private key"."""
    return next((kind for kind, pattern in _SHAPES if re.search(pattern, text)), None)


def _is_random(word: str) -> bool:
    """Tell a key from a camel-case name, which has few digits, and a payload, which has few distinct characters."""
    mixed_case = word != word.lower() and word != word.upper()
    digits = sum(map(str.isdigit, word))
    return len(set(word)) > 10 and 2 <= digits < len(word) and (mixed_case or len(word) >= 32)
