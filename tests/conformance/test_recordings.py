import pytest

from conformance.replay import RECORDINGS, replay


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_recording_matches(path, every_device, monkeypatch):
    monkeypatch.setenv("ANY3D_DGR", "depth" if path.stem.startswith("dgr_depth") else "")
    assert replay(path, every_device) == []
