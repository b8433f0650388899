"""The mail of `share` fits a mail client's lines, whatever was measured and however it was named."""

import pytest
from support.made_up_runs import add_blocks, made_up_run, steady
from support.programs import pgdrill


@pytest.mark.parametrize(
    ("builds", "scenario", "rates"),
    [
        pytest.param(("a", "b"), "mine", [1, 900000, 100], id="a wide interval"),
        pytest.param(("a", "b"), "orders-with-a-trigger-and-many-listeners", [1100, 1110, 1120], id="a long scenario"),
        pytest.param(("master-before-the-queue-was-rewritten", "b"), "mine", [1100, 1110, 1120], id="a long baseline"),
    ],
)
def test_no_line_is_longer_than_78_columns(tmp_path, builds, scenario, rates):
    base, other = builds
    with made_up_run(tmp_path / "run", builds=builds) as writer:
        add_blocks(writer, scenario, {}, {base: steady(1000, 1005, 1010, cpu_us=50), other: steady(*rates, cpu_us=60)})
    mail = pgdrill("share", tmp_path / "run").stdout
    assert [line for line in mail.splitlines() if len(line) > 78] == []
    assert "1,005" in mail
