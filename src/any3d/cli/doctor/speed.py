"""`any3d doctor --speed`: a few scenes, each beside how much the same device copies in that time."""

import functools
import math
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from any3d import image, mesh, sparse, splat
from any3d.mesh import shapes

_SECONDS, _COPIED_BYTES = 0.5, 2**28

_Step = Callable[[], Any]


def measure(name: str, device: torch.device) -> dict[str, Any]:
    """The CPU gets scenes with a quarter of the width, so its figures compare only with other CPUs'."""
    torch.manual_seed(0)
    with torch.autograd.set_multithreading_enabled(False):
        seconds = _median_seconds(SCENES[name](device, 256 if device.type == "cpu" else 1024), device)
    rate = _bytes_copied_per_second(device)
    detail = f"{1e3 * seconds:.2f} ms, as long as a copy of {seconds * rate / 1e6:.0f} MB at {rate / 1e9:.0f} GB/s"
    return {"detail": detail, "ms": 1e3 * seconds, "copy_gb_per_s": rate / 1e9}


def _median_seconds(step: _Step, device: torch.device) -> float:
    def timed() -> float:
        start = time.perf_counter()
        step()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter() - start

    timed(), timed()  # these compile, and fill the allocator
    times = [timed()]
    while len(times) < 3 or sum(times) < _SECONDS:
        times.append(timed())
    return statistics.median(times)


@functools.cache
def _bytes_copied_per_second(device: torch.device) -> float:
    """Several copies go between two waits, and they are larger than any cache."""
    source, target = torch.zeros(2, _COPIED_BYTES // 4, device=device)
    return 4 * source.nbytes / _median_seconds(lambda: [target.copy_(source) for _ in range(4)], device)


def _mesh_scene(device: torch.device, size: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    vertices, tri = shapes.torus(size // 4, size // 8)
    cameras = shapes.perspective(2.2, 1.0, 0.1, 20.0) @ shapes.look_at_origin(torch.arange(4.0), 0.5, 2.6)
    pos, tex = shapes.transform(vertices, cameras), torch.rand(1, size, size, 3)
    return (
        pos.to(device).requires_grad_(),
        tri.to(device),
        vertices[:, :2].to(device) / 2,
        tex.to(device).requires_grad_(),
    )


def _four_ops(device: torch.device, size: int) -> _Step:
    pos, tri, uv, tex = _mesh_scene(device, size)

    def step() -> Any:
        rast, rast_db = mesh.rasterize(pos, tri, (size, size))
        color = mesh.texture(tex, *mesh.interpolate(uv, rast, tri, rast_db, "all")) * (rast[..., 3:] > 0)
        return torch.autograd.grad(mesh.antialias(color, rast, pos, tri).sum(), (pos, tex))

    return step


def _fused_mesh(device: torch.device, size: int) -> _Step:
    pos, tri, uv, tex = _mesh_scene(device, size)
    return lambda: torch.autograd.grad(mesh.render(pos, tri, (size, size), tex=tex, uv=uv).sum(), (pos, tex))


def _on_a_sphere(count: int) -> Tensor:
    return torch.nn.functional.normalize(torch.randn(count, 3))


def _splat_step(device: torch.device, size: int) -> _Step:
    count = size * size // 4
    geometry = _on_a_sphere(count), torch.randn(count, 4), torch.randn(count, 3) * 0.7 + math.log(3 / size)
    values = *geometry, torch.randn(count) * 2, torch.randn(count, 1, 3), torch.randn(count, 15, 3) * 0.1
    gaussians = splat.RawGaussians(*(each.to(device).requires_grad_() for each in values))
    pose, lens = torch.eye(4)[None], torch.tensor([[[size, 0, size / 2], [0, size, size / 2], [0, 0, 1]]])
    pose[0, 2, 3] = 2.6
    camera, target = (pose.to(device), lens.to(device), size, size), torch.rand(1, size, size, 3, device=device)
    optimiser = splat.Adam(gaussians, lr=1e-9)

    def step() -> None:
        image.photometric_loss(splat.render_raw(gaussians, *camera, sh_degree=3).images, target).backward()
        optimiser.step()
        optimiser.zero_grad()

    return step


def _sparse_layer(device: torch.device, size: int) -> _Step:
    side, dtype = size // 4, torch.float32 if device.type == "cpu" else torch.float16
    cells = ((_on_a_sphere(size * size).to(device) * 0.49 + 0.5) * side).int().unique(dim=0)
    neighbours = sparse.submanifold(sparse.Sites(torch.nn.functional.pad(cells, (1, 0)), [side] * 3, 1), 3)
    features, weight = (torch.randn(*shape, 96, device=device, dtype=dtype) for shape in ([len(cells)], [96, 3, 3, 3]))
    return lambda: sparse.convolve(features, weight, neighbours)


SCENES: dict[str, Callable[[torch.device, int], _Step]] = {
    "mesh step, in four ops": _four_ops,
    "mesh step, fused": _fused_mesh,
    "splat step, with loss and Adam": _splat_step,
    "sparse convolution, forward": _sparse_layer,
}
