"""The self-checks are how a kernel joins the doctor, the checking mode and the emulator lane."""

import pytest
import torch

from any3d.checking import all_checks
from any3d.mesh import inputs
from any3d.runtime.catalog import package_sources
from any3d.runtime.cpu import CpuBackend
from any3d.runtime.devices import backends, serving

OURS = {name: check for name, check in all_checks().items() if not name.startswith(("PyTorch", "import"))}


@pytest.mark.parametrize("name", OURS)
def test_check_passes(name, every_device):
    assert OURS[name].run(every_device) <= OURS[name].tolerance


def test_every_kernel_is_launched_by_some_check():
    launched = set()

    class Watching(CpuBackend):
        def load(self, source, binary):
            def watched(name, launch):
                return lambda *arguments: (launched.add((source.path, name)), launch(*arguments))

            return {name: watched(name, launch) for name, launch in super().load(source, binary).items()}

    with serving(torch.device("cpu"), Watching()):
        for check in OURS.values():
            check.run(torch.device("cpu"))
    assert launched == {(source.path, name) for source in package_sources() for name in source.signatures}


@pytest.mark.parametrize("name", ["rasterize", "interpolate", "texture", "antialias", "build_mip", "render"])
def test_the_mesh_checks_pass_with_the_offsets_of_huge_tensors(name, device, monkeypatch):
    monkeypatch.setattr(inputs, "MOST_NARROW", -1)
    with serving(device, backends[device]):  # which forgets all plans, before and after
        assert all_checks()[name].run(device) <= all_checks()[name].tolerance
