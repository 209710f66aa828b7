"""Times single calls through the original import names. The rows of a library that is absent are left out.

python benchmarks/singles.py [--data DIR] [PATTERN ...]    # the originals
any3d run benchmarks/singles.py ...
"""

import argparse
import fnmatch
import functools
import importlib
import math
from pathlib import Path

import torch
from workloads import load, median_ms, orbit, surface

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def with_and_without_gradient(name, draw, inputs):
    with torch.enable_grad():
        cotangents = [torch.rand_like(out) for out in draw()]
    yield f"{name}/render", draw
    yield f"{name}/train", torch.enable_grad()(lambda: torch.autograd.grad(draw(), inputs, cotangents))


def inria(data, module="diff_gaussian_rasterization", axes=3):
    library = importlib.import_module(module)
    for count, size in (30_000, 512), (400_000, 1024):
        scales = 1.2 / math.sqrt(count) * (torch.randn(count, axes) * 0.7).exp()
        splats = {"means3D": surface(count, data), "means2D": torch.zeros(count, 3), "scales": scales}
        splats |= {"opacities": (torch.randn(count, 1) * 2).sigmoid(), "shs": torch.randn(count, 16, 3) * 0.2}
        splats |= {"rotations": torch.nn.functional.normalize(torch.randn(count, 4))}
        splats = {key: value.to(DEVICE).requires_grad_() for key, value in splats.items()}
        view = torch.eye(4, device=DEVICE)
        view[3, 2] = 2.6
        lens = torch.tensor([[2.4, 0, 0, 0], [0, 2.4, 0, 0], [0, 0, 1.0001, 1], [0, 0, -0.01, 0]], device=DEVICE)
        camera = size, size, 1 / 2.4, 1 / 2.4, view.new_zeros(3), 1.0, view, view @ lens, 3, -view[3, :3]
        draw = library.GaussianRasterizer(library.GaussianRasterizationSettings(*camera, False, False))
        yield from with_and_without_gradient(f"{count // 1000}k", lambda: draw(**splats)[::2], list(splats.values()))


def surfel(data):
    return inria(data, "diff_surfel_rasterization", 2)


def ssim(data):
    from fused_ssim import fused_ssim

    a, b = (torch.rand(1, 3, 1080, 1920, device=DEVICE) for _ in range(2))
    yield from with_and_without_gradient("1080p", lambda: [fused_ssim(a, b)], a.requires_grad_())


def neighbours(data):
    from simple_knn._C import distCUDA2

    yield "2m", functools.partial(distCUDA2, surface(2_000_000, data).to(DEVICE))


def isosurface(data):
    import diso
    import torchmcubes

    x, y, z = torch.meshgrid(*[torch.linspace(-1, 1, 512, device=DEVICE)] * 3, indexing="ij")
    field = (x * x + y * y + z * z).sqrt() - 0.7 + 0.05 * (14 * x).sin() * (11 * y).sin() * (17 * z).sin()
    yield "DiffMC_512", functools.partial(diso.DiffMC(), field)
    yield "DiffDMC_512", functools.partial(diso.DiffDMC(), field)
    yield "torchmcubes_512", functools.partial(torchmcubes.marching_cubes, field, 0.0)


def hunyuan(data):
    import custom_rasterizer

    vertices, faces = (each.to(DEVICE) for each in load("bunny", data)[:2])
    pos = orbit(vertices.cpu(), 1).to(DEVICE)
    yield "69k_2048", functools.partial(custom_rasterizer.rasterize, pos, faces, (2048, 2048))


def cubemap(data):
    from nvdiffrec_render.light import EnvironmentLight

    yield "build_mips_512", EnvironmentLight(torch.rand(6, 512, 512, 3, device=DEVICE)).build_mips


def farthest_points(data):
    from torch_cluster import fps

    yield "81920_to_4096", functools.partial(fps, torch.randn(81_920, 3, device=DEVICE), ratio=0.05)


def neighbourhood(data):
    from natten import na2d

    for side in 256, 512:
        q, v = (torch.randn(1, side, side, 4, size, device=DEVICE) for size in (64, 256))
        yield f"9x9_at_{side}", functools.partial(na2d, q, q, v, kernel_size=9, dilation=side // 32)


def window(data):
    from flash_attn import flash_attn_func

    for tokens in 10_000, 100_000:
        q = torch.randn(1, tokens, 8, 64, device=DEVICE, dtype=torch.float16 if DEVICE == "cuda" else torch.float32)
        yield f"257_of_{tokens}", functools.partial(flash_attn_func, q, q, q, window_size=(128, 128))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--data", type=Path, help="a folder with bunny.obj")
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.autograd.set_multithreading_enabled(False)
    for family in inria, surfel, ssim, neighbours, isosurface, hunyuan, cubemap, farthest_points, neighbourhood, window:
        if any(fnmatch.fnmatch(family.__name__, pattern) for pattern in args.patterns):
            torch.manual_seed(0)
            try:
                for name, call in family(args.data):
                    print(f"{family.__name__ + '/' + name:40}{median_ms(call, DEVICE):10.3f} ms", flush=True)
            except ModuleNotFoundError as error:
                print(f"{family.__name__:40}left out: {error}")
