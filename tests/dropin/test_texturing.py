"""What Hunyuan3D and stable-fast-3d make their textures with."""

import importlib
import sys

import custom_rasterizer
import numpy as np
import pytest
import torch
from mesh_inpaint_processor import meshVerticeInpaint
from texture_baker import TextureBaker
from torch.testing import assert_close
from uv_unwrapper import Unwrapper

from any3d.surface.twins.scene import sheet, torus

SQUARE = torch.tensor([[0.0, 0], [1, 0], [1, 1], [0, 1]]), torch.tensor([[0, 1, 2], [0, 2, 3]], dtype=torch.int32)


def test_the_depth_prior_peels_and_a_tie_goes_to_the_first_face(device):
    corners, faces = SQUARE
    layers = [torch.cat([2 * corners - 1, torch.tensor([z, 1]).expand(4, 2)], 1) for z in (0.25 + 1e-7, 0.25, 3.0)]
    pos, tri = torch.cat(layers)[None].to(device), torch.cat([faces + 4 * i for i in range(3)]).to(device)
    assert custom_rasterizer.rasterize(pos, tri, (5, 7))[0].unique().tolist() == [1, 2]
    prior = torch.full((5, 7), 0.25, device=device)
    assert custom_rasterizer.rasterize(pos, tri, (5, 7), prior, 1)[0].unique().tolist() == [5, 6]


def test_the_baker_samples_the_corners_of_texels_from_the_top(device):
    (uv, faces), baker = (each.to(device) for each in SQUARE), TextureBaker()
    rast = baker.rasterize(uv * 0.5, faces, 8)
    i, j = torch.meshgrid(*[torch.arange(8, device=device)] * 2, indexing="ij")
    is_inside = (j <= 4) & (i >= 4)
    assert torch.equal(baker.get_mask(rast), is_inside) and rast[0, 0].tolist() == [0, 0, 0, -1]
    places = baker.interpolate(torch.nn.functional.pad(uv * 0.5, (0, 1), value=1), rast, faces)
    assert_close(places, torch.stack([j / 8, 1 - i / 8, torch.ones_like(i)], 2) * is_inside[..., None])


def test_the_unwrappers_atlas_bakes_each_point_back_to_its_place(fast_device):
    vertices, faces = (each.to(fast_device) for each in torus())
    uv, rows = Unwrapper()(vertices, vertices, faces.long(), 0.02)
    baked = TextureBaker()(
        vertices[faces].view(-1, 3), uv[rows].view(-1, 2), torch.arange(rows.numel()).view(-1, 3).to(rows), 512
    )
    u, v = uv[rows].mean(1).T
    assert_close(
        baked[((1 - v) * 512).round().long(), (u * 512).round().long()], vertices[faces].mean(1), atol=3e-3, rtol=0
    )


def strip():
    """Two rows of five vertices, one on each texel of the picture's first and last row."""
    places = torch.cartesian_prod(torch.arange(2.0), torch.arange(5.0))
    uv, faces = (places.flip(1) / torch.tensor([4, 1])).numpy(), sheet(2, 5).numpy()
    return torch.nn.functional.pad(places, (0, 1)).numpy(), uv, faces, faces


def test_inpainting_spreads_through_the_mesh_and_leaves_its_inputs():
    texture, mask = np.zeros((3, 5, 3), np.float32), np.zeros((3, 5), np.uint8)
    texture[:, 0], texture[:, 4], mask[:, [0, 4]] = (1, 0, 0.5), (0, 1, 0.5), 1
    filled, reached = meshVerticeInpaint(texture, mask, *strip())
    assert (reached[[0, 2]] == 255).all() and (reached[1] == mask[1]).all() and mask.sum() == 6
    assert (np.diff(filled[[0, 2], 1:, 0]) < 0).all() and np.allclose(filled[[0, 2], :, 2], 0.5)
    assert not meshVerticeInpaint(texture, 0 * mask, *strip())[1].any()
    with pytest.raises(ValueError, match="method"):
        meshVerticeInpaint(texture, mask, *strip(), method="forward")


def test_the_inpainter_is_found_inside_any_package(tmp_path, monkeypatch):
    (tmp_path / "painter").mkdir()
    (tmp_path / "painter/__init__.py").write_text("from .mesh_inpaint_processor import meshVerticeInpaint")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        assert (
            not importlib.import_module("painter")
            .meshVerticeInpaint(np.ones((3, 5, 3)), np.zeros((3, 5)), *strip())[1]
            .any()
        )
        with pytest.raises(ImportError, match="It has meshVerticeInpaint"):
            from painter.mesh_inpaint_processor import meshVerticeColor  # noqa: F401
    finally:
        del sys.modules["painter"], sys.modules["painter.mesh_inpaint_processor"]
