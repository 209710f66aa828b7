"""The parts of nvdiffrast's interface that the recordings do not show."""

import inspect
import typing

import nvdiffrast.torch as dr
import pytest
import torch

import scenes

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
