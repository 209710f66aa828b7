"""Times single calls through the original import names. The rows of a library that is absent are left out.

python benchmarks/singles.py [--data DIR] [PATTERN ...]    # the originals
any3d run benchmarks/singles.py ...
"""

import argparse
import fnmatch
import functools
from pathlib import Path

import torch
from workloads import load, median_ms, orbit

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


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
    for family in isosurface, hunyuan, cubemap, farthest_points, neighbourhood, window:
        if any(fnmatch.fnmatch(family.__name__, pattern) for pattern in args.patterns):
            try:
                for name, call in family(args.data):
                    print(f"{family.__name__ + '/' + name:40}{median_ms(call, DEVICE):10.3f} ms", flush=True)
            except ModuleNotFoundError as error:
                print(f"{family.__name__:40}left out: {error}")
