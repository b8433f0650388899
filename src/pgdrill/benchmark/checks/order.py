"""The orders in which a build may promise to deliver."""

from enum import StrEnum


class Order(StrEnum):
    VISIBILITY = "visibility"
    """The order in which transactions become visible to snapshots. Stock PostgreSQL keeps this one."""
    COMMIT_RECORD = "commit-record"
    """The order of the transactions' commit records in WAL."""


def promised_order(patch_names: list[str]) -> Order:
    return Order.COMMIT_RECORD if "notify-through-wal" in patch_names else Order.VISIBILITY
