"""Each error names the op, the argument, what was expected and what came."""

import re

import pytest
import torch
from torch import ones, tensor

from any3d import mesh

TRI = ones(2, 3, dtype=torch.int32)
GOOD = {
    "rasterize": {"pos": ones(2, 5, 4), "tri": TRI, "resolution": (4, 6)},
    "interpolate": {"attr": ones(5, 3), "rast": ones(2, 4, 6, 4), "tri": TRI},
    "texture": {"tex": ones(1, 8, 8, 3), "uv": ones(2, 4, 6, 2), "uv_da": ones(2, 4, 6, 4)},
    "antialias": {"color": ones(2, 4, 6, 3), "rast": ones(2, 4, 6, 4), "pos": ones(2, 5, 4), "tri": TRI},
}
CASES = [
    ("rasterize", {"pos": ones(2, 5, 3)}, ValueError, "pos must have shape [batch, vertices, 4] … got [2, 5, 3]"),
    ("rasterize", {"pos": ones(2, 5, 4).double()}, TypeError, "pos must be float32 … got torch.float64"),
    ("rasterize", {"pos": ones(2, 5, 4).numpy()}, TypeError, "pos must be a tensor, got ndarray"),
    ("rasterize", {"pos": ones(2, 5, 4).to_sparse()}, ValueError, "pos must be a dense tensor … sparse"),
    ("rasterize", {"pos": ones(5, 4)}, ValueError, "pos must have shape … unless ranges is given, got [5, 4]"),
    ("rasterize", {"tri": ones(2, 3)}, TypeError, "tri must be int32 or int64, got torch.float32"),
    ("rasterize", {"tri": TRI.T}, ValueError, "tri must have shape [triangles, 3], got [3, 2]"),
    ("rasterize", {"tri": TRI.to("meta")}, ValueError, "tri must be on cpu … got meta"),
    ("rasterize", {"tri": TRI[:1].expand(10**9, 3)}, ValueError, "the number of triangles … 889192447, got 1000000000"),
    ("rasterize", {"resolution": 512}, ValueError, "resolution must be (height, width), got 512"),
    ("rasterize", {"resolution": (4.5, 6)}, TypeError, "resolution[0] must be an integer, got 4.5"),
    ("rasterize", {"resolution": (0, 6)}, ValueError, "resolution must be from 1 to 16777216 … got (0, 6)"),
    ("rasterize", {"resolution": (1, 2**24 + 1)}, ValueError, "resolution must be from 1 to 16777216"),
    (
        "rasterize",
        {"resolution": (2**24, 2**24)},
        ValueError,
        "the number of 8 x 8 tiles in resolution must be at most",
    ),
    (
        "rasterize",
        {"pos": ones(5, 4), "ranges": tensor([0, 2])},
        ValueError,
        "ranges must have shape [batch, 2], got [2]",
    ),
    ("rasterize", {"pos": ones(5, 4), "ranges": tensor([[-1, 1]])}, ValueError, "ranges[0] … got (-1, 1)"),
    ("interpolate", {"attr": ones(5)}, ValueError, "attr must have shape … got [5]"),
    ("interpolate", {"attr": ones(3, 5, 3)}, ValueError, "the batch size of attr must be 1 or 2 … got 3"),
    (
        "interpolate",
        {"rast": ones(4, 6, 4)},
        ValueError,
        "rast must have shape [batch, height, width, 4], got [4, 6, 4]",
    ),
    ("interpolate", {"diff_attrs": "all"}, ValueError, "rast_db must be given together with diff_attrs"),
    ("interpolate", {"diff_attrs": "some"}, ValueError, "diff_attrs must be None, 'all' or a list … got 'some'"),
    ("interpolate", {"diff_attrs": [3]}, ValueError, "diff_attrs must name channels from -3 to 2, got [3]"),
    (
        "interpolate",
        {"diff_attrs": [0], "rast_db": ones(1, 4, 6, 4)},
        ValueError,
        "rast_db must have shape [2, 4, 6, 4]",
    ),
    (
        "texture",
        {"tex": ones(8, 8, 3)},
        ValueError,
        "tex must have shape [batch, height, width, channels] … got [8, 8, 3]",
    ),
    ("texture", {"tex": ones(1, 0, 8, 3)}, ValueError, "tex must have shape … not be empty, got [1, 0, 8, 3]"),
    ("texture", {"tex": ones(3, 8, 8, 3)}, ValueError, "the batch size of tex must be 1 or 2 … got 3"),
    ("texture", {"tex": ones(1, 8, 8, 3).byte()}, TypeError, "tex must be float32 … got torch.uint8"),
    ("texture", {"boundary_mode": "cube"}, ValueError, "tex must have shape [batch, 6, size, size, channels]"),
    ("texture", {"boundary_mode": "mirror"}, ValueError, "boundary_mode must be one of 'wrap' … got 'mirror'"),
    ("texture", {"filter_mode": "cubic"}, ValueError, "filter_mode must be one of 'nearest' … got 'cubic'"),
    ("texture", {"filter_mode": "linear-mipmap-linear", "uv_da": None}, ValueError, "filter_mode … needs uv_da or"),
    ("texture", {"uv": ones(2, 4, 6, 3)}, ValueError, "uv must have shape [batch, height, width, 2], got [2, 4, 6, 3]"),
    ("texture", {"uv_da": ones(2, 4, 6, 0)}, ValueError, "uv_da must have shape [2, 4, 6, 4] … got [2, 4, 6, 0]"),
    ("texture", {"mip_level_bias": ones(2, 4)}, ValueError, "mip_level_bias must have shape [2, 4, 6] … got [2, 4]"),
    ("texture", {"max_mip_level": -1}, ValueError, "max_mip_level must be None or at least 0, got -1"),
    ("texture", {"mip": [ones(1, 2, 2, 3)]}, ValueError, "mip[0] must have shape [1, 4, 4, 3], got [1, 2, 2, 3]"),
    ("texture", {"mip": [ones(1)] * 4}, ValueError, "the number of levels in mip must be at most 3, got 4"),
    ("texture", {"mip": ones(1, 4, 4, 3)}, TypeError, "mip must be … a list of tensors, got Tensor"),
    (
        "antialias",
        {"color": ones(2, 6, 4, 3)},
        ValueError,
        "color must have shape [2, 4, 6, channels] … got [2, 6, 4, 3]",
    ),
    ("antialias", {"pos": ones(3, 5, 4)}, ValueError, "the batch size of pos must be 1 or 2 … got 3"),
    ("antialias", {"topology": TRI}, TypeError, "topology must be a prebuilt topology or None, got Tensor"),
    ("antialias", {"pos_gradient_boost": "2"}, TypeError, "pos_gradient_boost must be a number, got '2'"),
]


@pytest.mark.parametrize(("op", "changes", "error", "message"), CASES, ids=[f"{case[0]}: {case[3]}" for case in CASES])
def test_bad_argument(op, changes, error, message):
    with pytest.raises(error, match=".*".join(map(re.escape, f"{op}: {message}".split(" … ")))):
        getattr(mesh, op)(**GOOD[op] | changes)


def test_prebuilt_helpers_must_belong_to_their_input():
    with pytest.raises(ValueError, match=r"mip must be built from a texture like tex.*\[1, 4, 4, 3\]"):
        mesh.texture(**GOOD["texture"], mip=mesh.build_mip(ones(1, 4, 4, 3)))
    with pytest.raises(ValueError, match=r"topology must be built from tri, 2 triangles.*got one for 1"):
        mesh.antialias(**GOOD["antialias"], topology=mesh.build_topology(TRI[:1]))


def test_tensors_on_different_devices(gpu):
    with pytest.raises(ValueError, match=r"rasterize: tri must be on cuda:0.*got cpu"):
        mesh.rasterize(ones(2, 5, 4, device=gpu), TRI, (4, 6))
