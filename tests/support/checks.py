"""Run `pgdrill check`, and read its table."""

import json

import pytest

from support.programs import pgdrill

STRESS = ["lost", "duplicated", "unwanted", "out of order", "queue"]
SOURCES = pytest.mark.parametrize("source", ["release:15", "release:18"])


def check(*args, status=0):
    done = pgdrill("check", *args, "--format", "json", status=status)
    (table,) = json.loads(done.stdout)["tables"]
    return {row["check"]: row["result"] for row in table["rows"]}, table["title"], done.stderr
