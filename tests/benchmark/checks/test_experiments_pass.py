"""The shipped patches that keep PostgreSQL's promises pass its suites, and the stress."""

import pytest
from support.checks import SOURCES, STRESS, check


@pytest.mark.slow
@pytest.mark.compiles
@SOURCES
def test_the_experiments_pass_everything(source):
    """Together, to halve the time that the suites take: they change different files."""
    results, title, _ = check("signal-dedup+targeted-wakeup", "--source", source, "--time", 5)
    assert results == dict.fromkeys(["regress", "isolation", *STRESS], "passed")
    assert "assertions on" in title
