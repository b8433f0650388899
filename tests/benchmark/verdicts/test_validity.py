"""Where transactions vary in what they send, a build's deliveries are held against the baseline's."""

import json

import pytest
from support.made_up_runs import add_blocks, made_up_run
from support.programs import pgdrill

from pgdrill.runs.schema import Delivery, Load, Notice


def loads(tps, deliveries):
    """Four blocks of a second each, which differ a little."""
    slices = []
    for received in (round(deliveries * share) for share in (1, 1.01, 0.99, 1.005)):
        delivery = Delivery(
            expected=None, received=received, received_at_end=received, drain_seconds=0, transactions=tps
        )
        slices.append(Load(seconds=1, transactions=tps, notifications=received, delivery=delivery))
    return slices


@pytest.mark.parametrize(
    ("tps", "deliveries", "settings", "verdict"),
    [
        (1400, 700, {}, "faster"),
        (1400, 350, {}, "invalid"),
        (1400, 0, {}, "invalid"),
        (1400, 500, {}, "faster"),
        (1400, 0, {"app.notify": "off"}, "faster"),
    ],
    ids=["as-many-each", "half", "none", "as-many-a-second", "turned-off-by-a-setting"],
)
def test_fewer_deliveries_than_the_baseline(tmp_path, tps, deliveries, settings, verdict):
    with made_up_run(tmp_path / "run") as writer:
        writer.run.manifest.builds[1].settings = settings
        add_blocks(writer, "s", {}, {"stock": loads(1000, 500), "nolock": loads(tps, deliveries)})
    [comparison] = json.loads(pgdrill("compare", tmp_path / "run", "--format=json").stdout)["comparisons"]
    assert comparison["verdict"] == verdict


def test_hiding_settings_does_not_change_the_verdict_in_a_mail(tmp_path):
    with made_up_run(tmp_path / "run") as writer:
        stock, nolock = writer.run.manifest.builds
        stock.settings, nolock.settings = {"app.notify": "always"}, {"app.notify": "never"}
        add_blocks(writer, "s", {}, {"stock": loads(1000, 500), "nolock": loads(1400, 0)})
    mail = pgdrill("share", tmp_path / "run").stdout
    assert "faster" in mail and "invalid" not in mail and "always" not in mail


@pytest.mark.parametrize("build", ["stock", "nolock"])
@pytest.mark.parametrize(("fault", "verb"), [("lost", "loses"), ("duplicated", "duplicates")])
def test_a_fault_on_either_side_fails_the_gate(tmp_path, build, fault, verb):
    sides = {"stock": loads(1000, 500), "nolock": loads(1400, 700)}
    setattr(sides[build][0].delivery, fault, 1)
    for load in [*sides["stock"], *sides["nolock"]]:
        load.delivery.duplicated = load.delivery.duplicated or 0
    with made_up_run(tmp_path) as writer:
        add_blocks(writer, "s", {}, sides)
    assert (
        f"invalid: {build} {verb} notifications" in pgdrill("compare", tmp_path, "--fail-if-slower=5", status=1).stderr
    )


def test_a_load_that_was_edited_meanwhile_has_no_verdict(tmp_path):
    with made_up_run(tmp_path) as writer:
        writer.run.manifest.warnings.append(Notice("inputs-changed", "load.sql changed during the run."))
        add_blocks(writer, "s", {}, {"stock": loads(1000, 500), "nolock": loads(1400, 700)})
    assert "edited during the run" in pgdrill("compare", tmp_path, "--fail-if-slower=5", status=1).stderr
