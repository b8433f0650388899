import functools

import pytest
from support.recordings import unpack


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """Gives the run folder of a recording, by its name."""
    folder = tmp_path_factory.mktemp("recordings")
    return functools.cache(lambda name: unpack(name, folder))
