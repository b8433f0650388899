import pytest
from support.collect import workbench


@pytest.fixture
def bench(tmp_path):
    with workbench(tmp_path) as made:
        yield made
        made.assert_nothing_is_left()
