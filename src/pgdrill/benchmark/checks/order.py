"""The orders in which a build may promise to deliver."""

from enum import StrEnum


class Order(StrEnum):
    VISIBILITY = "visibility"
    """In which snapshots come to see the transactions. It is PostgreSQL's."""
    COMMIT_RECORD = "commit-record"
    """Of their commit records in WAL."""


def promised_order(patch_names: list[str]) -> Order:
    return Order.COMMIT_RECORD if "notify-through-wal" in patch_names else Order.VISIBILITY
