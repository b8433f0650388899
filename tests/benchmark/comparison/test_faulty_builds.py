"""Patches that a comparison must not call harmless."""

import json
import re

import pytest
from support.collect import ids
from support.programs import FIXTURES, pgdrill

pytestmark = [pytest.mark.server, pytest.mark.compiles]

MIXED = "\\set r random(1, 2)\n\\if :r = 1\nNOTIFY channel_1;\n\\else\nSELECT 1;\n\\endif\n"


def compare_with_stock(bench, patch, *arguments, **options):
    builds = ["--build=stock", f"--build=mine={FIXTURES / 'patches' / patch}"]
    done = bench.collect(*arguments, *builds, "--format=json", builds="", **options)
    return json.loads(done.stdout), done.stderr


def test_a_build_that_loses_notifications_is_invalid_everywhere(bench):
    """The second scenario has no listener, and so shows no loss itself."""
    unheard = bench.scenario('measure pgbench -n -f "$SQL/notify_channel_1.sql"')
    summary, stderr = compare_with_stock(bench, "drop-half.patch", "1x1", unheard, "--gate=5", status=1)
    assert "is invalid: mine loses notifications on 1x1" in stderr
    verdicts = [
        (comparison["verdict"], comparison["ratio"], comparison["metrics"]) for comparison in summary["comparisons"]
    ]
    assert verdicts == [("invalid", None, {})] * 2
    assert "invalid" in pgdrill("compare", bench.out, "--fail-if-slower=99", "--metric=cpu", status=1).stderr
    mail = pgdrill("share", bench.out).stdout
    assert "invalid" in mail and not re.search(r"faster|better|[-+]\d+\.\d%", mail)
    assert 'class="verdict invalid"' in (bench.out / "report.html").read_text()


def test_a_loss_is_seen_where_transactions_branch(bench):
    scenario = bench.scenario('listeners 3\nmeasure pgbench -n -f "$HERE/load.sql"', load=MIXED)
    summary, _ = compare_with_stock(bench, "drop-half.patch", scenario)
    stock, patched = summary["results"]
    assert summary["comparisons"][0]["verdict"] == "invalid"
    assert "lost-notifications" in ids(patched["warnings"]) and "lost-notifications" not in ids(stock["warnings"])


def test_a_patch_to_libpq_is_measured(bench):
    """It sleeps for 0.5 ms before each query, so on no host can its client be faster than that."""
    pingpong = bench.scenario("measure pingpong")
    summary, _ = compare_with_stock(bench, "slow-libpq.patch", "1x1", pingpong)
    assert [result["latency_ms"] > 0.5 for result in summary["results"] if result["build"] == "mine"] == [True, True]
    assert json.loads((bench.out / "manifest.json").read_text())["own_clients"]
    assert "each was loaded by its own" in " ".join(pgdrill("share", bench.out).stdout.split())
