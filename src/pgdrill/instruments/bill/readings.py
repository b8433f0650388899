"""The reading for events that need nothing but a row of the bill."""

from pgdrill.runs.schema import Reading, Role


class Counts(Reading, kw_only=True, tag="counts"):
    """Events of any other kind. They get a row of the bill."""

    name: str
    by_role: dict[Role, int]
