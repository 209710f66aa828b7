"""The mesh ops under `torch.compile`."""

import nvdiffrast.torch as dr
import pytest
import torch

import scenes


def leaves(device, *shapes):
    """Exact in half precision, since the compiler may leave out a rounding."""
    return [torch.rand(shape, device=device).half().float().requires_grad_() for shape in shapes]


def every_mode(pos, tri, attr, tex, level, cube, size):
    context, images = dr.RasterizeCudaContext(), []
    with dr.DepthPeeler(context, pos, tri, size) as peeler:
        layers = [peeler.rasterize_next_layer() for _ in range(2)]
    layers.append(dr.rasterize(context, pos[0], tri, size, torch.tensor([[0, 90], [50, 200]], dtype=torch.int32)))
    for (rast, rast_db), mip in zip(layers, [None, dr.texture_construct_mip(tex), [level]], strict=True):
        uv, uv_da = dr.interpolate(attr[:, :2].half(), rast, tri.long(), rast_db, "all")
        images.append(dr.texture(tex, uv, uv_da, mip=mip))
    images.append(dr.texture(cube, dr.interpolate(attr, layers[0][0], tri)[0] - 0.5, boundary_mode="cube"))
    topology = dr.antialias_construct_topology_hash(tri)
    return dr.antialias(images[0] + images[1] + images[2] + images[3], layers[0][0], pos, tri, topology, 2)


@pytest.mark.skipif(torch.__version__ < "2.5", reason="its compiler cannot enter a DepthPeeler")
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_every_mode_traces_as_one_graph_for_any_size(backend, fast_device):
    if backend == "inductor" and fast_device.type == "cpu":
        pytest.skip("compiling C++ takes a minute")
    compiled = torch.compile(every_mode, fullgraph=True, backend=backend)
    pos, tri = scenes.torus(fast_device, views=2)
    for count, size in (len(tri), (12, 10)), (len(tri) - 9, (14, 16)):
        trained = [
            pos.requires_grad_(),
            *leaves(fast_device, (pos.shape[-2], 3), (1, 8, 8, 3), (1, 4, 4, 3), (1, 6, 4, 4, 3)),
        ]
        images = [function(pos, tri[:count], *trained[1:], size) for function in (compiled, every_mode)]
        got, want = ([image, *torch.autograd.grad(image.square().sum(), trained)] for image in images)
        assert (
            max((a - b).norm() / b.norm() for a, b in zip(got, want, strict=True)) < 2e-3
        )  # attr is in half precision
