import pytest
import torch

from any3d.checking import all_checks
from any3d.cli import main
from any3d.runtime.catalog import package_sources
from any3d.runtime.cpu import CpuBackend
from any3d.runtime.cxx import CpuTarget
from any3d.runtime.devices import serving


def test_compiling_ahead_fills_the_cache_that_launches_read(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("ANY3D_CACHE", str(tmp_path))
    assert main(["compile", "--arch", "cpu", "--quick"]) == 0
    listed = {line.split()[1] for line in capsys.readouterr().out.splitlines() if line.startswith("cpu")}
    assert listed == {name for source in package_sources() for name in source.signatures}

    monkeypatch.setattr(CpuTarget, "compile", lambda *_: pytest.fail("compiled again"))
    with serving(torch.device("cpu"), CpuBackend()):
        assert all(all_checks()[name].run(torch.device("cpu")) < 1e-4 for name in ("rasterize", "texture", "antialias"))


def test_an_unknown_architecture_is_explained(capsys):
    assert main(["compile", "--arch", "rx7900"]) == 1
    assert "gfxNNNN for AMD" in capsys.readouterr().err
