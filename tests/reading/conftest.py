import pytest

from any3d.io import read_model


@pytest.fixture
def read(tmp_path):
    def read(name, data):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return read_model(tmp_path / name)

    return read
