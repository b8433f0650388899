import pytest

from pgdrill.profiles.readers.inputs import read_profile


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """A function that reads text or bytes as the verbs read a file."""
    path = tmp_path_factory.mktemp("profile") / "input"

    def read(content, event=None):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_profile(path, event)

    return read
