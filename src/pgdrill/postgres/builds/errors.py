"""The failure that says something about the code under test, and not about this host."""

from pgdrill.errors import PgdrillError


class BuildFailed(PgdrillError):
    """A patch does not apply, or the source does not compile."""
