import math

import numpy as np
import pytest
import torch

from any3d import ply
from any3d.io import holds_gaussians, read_gaussians
from reading.model_files import spz


@pytest.fixture
def read(tmp_path):
    def read(name, data):
        (tmp_path / name).write_bytes(data)
        assert holds_gaussians(tmp_path / name)
        return read_gaussians(tmp_path / name)

    return read


@pytest.mark.parametrize("version", [2, 3, 4])
def test_spz(version, read):
    means, quats, scales, opacities, harmonics = read("a.spz", spz(version))
    assert means.tolist() == [[1, -2, 0.5]] and harmonics[0, 1:].tolist() == [[0.5, 0, -0.5]] * 3
    torch.testing.assert_close(quats, torch.tensor([[0.5**0.5, 0, 0, 0.5**0.5]]), atol=1 / 128, rtol=0)
    torch.testing.assert_close(scales, torch.tensor([[1, math.e, 1 / math.e]]))
    torch.testing.assert_close(opacities, torch.tensor([0.2]))
    torch.testing.assert_close(harmonics[0, 0], torch.tensor([0.5, -0.5, -0.3]) / 0.15)


@pytest.mark.parametrize(("name", "form"), [("a.splat", "splat"), ("a.ply", "ply_compressed"), ("a.ply", "ply")])
def test_what_gsplat_exports(name, form, read):
    export_splats = pytest.importorskip("gsplat.exporter").export_splats
    count = 700
    means = torch.stack([torch.linspace(0, 7, count), torch.rand(count), torch.rand(count)], 1)
    logs, logits, quats = torch.rand(count, 3) - 3, torch.rand(count), torch.randn(count, 4)
    quats, harmonics = quats / quats.norm(dim=1, keepdim=True), torch.rand(count, 4, 3) - 0.5
    found = read(name, export_splats(means, logs, quats, logits, harmonics[:, :1], harmonics[:, 1:], form))
    found = [each[found.means[:, 0].argsort()] for each in found]
    found[1] *= (found[1] * quats).sum(1, keepdim=True).sign()
    wanted = means, quats, logs.exp(), logits.sigmoid(), harmonics[:, : 1 if form == "splat" else 4]
    # Each tolerance is one step of the coarser format.
    for own, other, step in zip(found, wanted, (7 / 2047, 1 / 128, 1 / 1023, 1 / 255, 8 / 255), strict=True):
        torch.testing.assert_close(own, other, atol=step, rtol=1e-5)


def test_the_discs_of_2d_gaussian_splatting_become_flat_gaussians(read):
    names = [
        "x",
        "y",
        "z",
        "opacity",
        *(f"{stem}_{i}" for stem, n in (("f_dc", 3), ("scale", 2), ("rot", 4)) for i in range(n)),
    ]
    scales = read("a.ply", ply.write_vertices(dict.fromkeys(names, np.float32([1])))).scales
    torch.testing.assert_close(scales, torch.tensor([[1, 1, 1e-3]]) * math.e)
