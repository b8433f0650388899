"""Names of applications, users, databases, clients and channels, as they are or hashed."""

import hashlib
import secrets
from collections.abc import Callable

NameMasker = Callable[[str], str]


def name_masker(redact: bool) -> NameMasker:
    """Return a function that hashes names if `redact`. Its key lasts one run, so a guessed name cannot be checked."""
    key = secrets.token_bytes(16)

    def hashed(name: str) -> str:
        """Names that differ only in case get hashes that begin alike, which `without_case` relies on."""
        folded = name.lower()
        case = "" if folded == name else f"^{digest(name)[:4]}"
        return f"x{digest(folded)}{case}" if name else name

    def digest(name: str) -> str:
        return hashlib.blake2s(name.encode(errors="replace"), key=key, digest_size=4).hexdigest()

    return hashed if redact else str
