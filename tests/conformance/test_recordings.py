import pytest

from conformance.replay import RECORDINGS, replay


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_recording_matches(path, every_device):
    assert replay(path, every_device) == []
