"""The parts of nvdiffrast's interface that the recordings do not show."""

import inspect
import typing

import numpy as np
import nvdiffrast.torch as dr
import pytest
import torch
import trimesh
from PIL import Image

import scenes
from any3d.cli import main

SIGNATURES = {
    "RasterizeCudaContext": "device=None",
    "RasterizeGLContext": "output_db=True, mode='automatic', device=None",
    "rasterize": "glctx, pos, tri, resolution, ranges=None, grad_db=True",
    "DepthPeeler": "glctx, pos, tri, resolution, ranges=None, grad_db=True",
    "interpolate": "attr, rast, tri, rast_db=None, diff_attrs=None",
    "texture": "tex, uv, uv_da=None, mip_level_bias=None, mip=None, filter_mode='auto', boundary_mode='wrap', "
    "max_mip_level=None",
    "texture_construct_mip": "tex, max_mip_level=None, cube_mode=False",
    "antialias": "color, rast, pos, tri, topology_hash=None, pos_gradient_boost=1.0",
    "antialias_construct_topology_hash": "tri",
    "get_log_level": "",
    "set_log_level": "level",
}


def test_the_public_names_and_their_parameters_are_the_originals():
    def spelled(function):
        parameters = inspect.signature(function).parameters.values()
        return ", ".join(str(parameter.replace(annotation=parameter.empty)) for parameter in parameters)

    assert {name: spelled(getattr(dr, name)) for name in dr.__all__} == SIGNATURES


@pytest.mark.parametrize("named", [None, 0, "cuda", "cuda:1", "cpu", torch.device("cuda")])
def test_either_context_works_without_a_gpu(named):
    manual = dr.RasterizeGLContext(False, "manual", named)
    manual.set_context()
    for context in (dr.RasterizeCudaContext(named), manual):
        assert isinstance(context, typing.Union[dr.RasterizeCudaContext, dr.RasterizeGLContext])  # noqa: UP007
        assert dr.rasterize(context, *scenes.quad("cpu"), [4, 4])[0][..., 3].all()
    manual.release_context()


def test_a_forgotten_context_is_named():
    with pytest.raises(TypeError, match=r"rasterize: glctx must be a RasterizeCudaContext.*got Tensor"):
        dr.rasterize(*scenes.quad("cpu"), [4, 4], None)


def test_the_log_level_is_remembered():
    dr.set_log_level(0)
    assert dr.get_log_level() == 0
    dr.set_log_level(1)


def test_texture_takes_the_loose_arguments_that_the_original_does():
    tex, uv, bias = torch.rand(1, 8, 8, 3), torch.rand(1, 4, 4, 2), torch.rand(1, 4, 4) * 3
    want = dr.texture(tex, uv, None, bias, max_mip_level=2)
    assert torch.equal(dr.texture(tex, uv, uv[..., :0], bias, max_mip_level=2.0), want)


def test_an_atlas_of_500_000_triangles_bakes_the_same_on_a_new_and_on_a_used_context(fast_device):
    (uv, pos, tri), used = scenes.atlas(fast_device, 500), dr.RasterizeCudaContext(fast_device)
    first = dr.rasterize(dr.RasterizeCudaContext(fast_device), pos, tri, (4096, 4096))[0]
    dr.rasterize(used, *scenes.quad(fast_device), (16, 16))
    assert torch.equal(dr.rasterize(used, pos, tri, (4096, 4096))[0], first)
    texels, centres = dr.interpolate(uv * 4096, first, tri)[0][0], torch.arange(4096, device=fast_device) + 0.5
    # Coverage rounds the vertices to 1/16 pixel, and the weights are clamped to the triangle.
    assert (texels[..., 0] - centres).abs().max() < 1 / 8 and (texels[..., 1] - centres[:, None]).abs().max() < 1 / 8


def bake(board, size, device):
    torch.manual_seed(0)
    uv, pos, tri = scenes.atlas(device, 40)
    rast, _ = dr.rasterize(dr.RasterizeCudaContext(device), pos, tri, (size, size))
    return dr.texture(board.to(device)[None], dr.interpolate(uv, rast, tri)[0], filter_mode="nearest")[0].cpu()


def test_a_checkerboard_bakes_exactly_at_2048_pixels(fast_device):
    board = ((torch.arange(64) + torch.arange(64)[:, None]) % 2)[..., None] * torch.rand(64, 64, 3)
    assert torch.equal(bake(board, 2048, fast_device), board.repeat_interleave(32, 0).repeat_interleave(32, 1))


def test_a_baked_texture_is_exported_in_a_glb_and_drawn_again(tmp_path):
    board = torch.tensor([[[1.0, 0, 0], [0, 1, 0]], [[0, 0, 1], [1, 1, 0]]])
    picture = Image.fromarray(bake(board, 32, "cpu").flip(0).mul(255).byte().numpy())
    uv, pos, tri = scenes.atlas("cpu", 3)
    visual = trimesh.visual.TextureVisuals(uv.numpy(), trimesh.visual.material.PBRMaterial(baseColorTexture=picture))
    trimesh.Trimesh(pos[0, :, :3].numpy(), tri.flip(1).numpy(), visual=visual).export(tmp_path / "quad.glb")
    front = ["--size", "64", "--azimuth", "0", "--elevation", "0"]
    assert main(["render", str(tmp_path / "quad.glb"), "-o", str(tmp_path / "out.png"), *front]) == 0
    quarters = np.asarray(Image.open(tmp_path / "out.png"))[21:43:21, 21:43:21, :3]
    assert (quarters > 100).tolist() == board.flip(0).bool().tolist()
