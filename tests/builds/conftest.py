import pytest
from support.builds import open_workshop


@pytest.fixture
def shop():
    with open_workshop() as workshop:
        yield workshop
