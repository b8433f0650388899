"""The orders in which a build may promise to deliver."""

from enum import StrEnum


class Order(StrEnum):
    VISIBILITY = "visibility"  # the order in which snapshots see transactions, which stock PostgreSQL keeps
    COMMIT_RECORD = "commit-record"  # the order of the transactions' commit records in WAL


def promised_order(patch_names: list[str]) -> Order:
    return Order.COMMIT_RECORD if "notify-through-wal" in patch_names else Order.VISIBILITY
