import pytest

from any3d.runtime import Program


@pytest.fixture
def program(tmp_path):
    """Makes a Program from text."""

    def make(text, name="test.hip"):
        (tmp_path / name).write_text(text)
        return Program(tmp_path / name)

    return make
