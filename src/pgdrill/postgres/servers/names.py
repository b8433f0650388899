"""Names of applications, users, databases, clients and channels, as they are or hashed."""

import hashlib
import secrets
from collections.abc import Callable

NameMasker = Callable[[str], str]


def name_masker(redact: bool) -> NameMasker:
    """The key is thrown away, so that a guess at a name cannot be checked. Hashes hold within one run."""
    key = secrets.token_bytes(16)

    def hashed(name: str) -> str:
        return name and "x" + hashlib.blake2s(name.encode(errors="replace"), key=key, digest_size=4).hexdigest()

    return hashed if redact else str
