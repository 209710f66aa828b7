"""What the drivers share. A driver is a script that runs a pipeline's own source, and asserts on what comes out.

    any3d run [--cpu] tests/pipelines/drive_NAME.py CHECKOUT OUT --data DIR

It uses the published sizes on a GPU, whose memory it caps at 16 GB, and small ones on the CPU.
"""

import argparse
import contextlib
import math
import os
import sys
import time
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
import trimesh
from PIL import Image

os.environ.setdefault("PYTORCH_CUDA_ALLOC_CONF", "max_split_size_mb:512")  # as `any3d run` does on ROCm
ON_GPU = torch.empty(0, device="cuda").is_cuda
MEMORY_CAP = 16e9
POINTS = 1_000_000


def absolute(text):
    return Path(text).resolve()


def start(parts=(), is_capped=True):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=absolute)
    parser.add_argument("out", type=absolute)
    parser.add_argument("--data", type=absolute, required=True, help="has spot.obj, spot_texture.png and bunny.obj")
    parser.add_argument("--against", type=absolute, help="the OUT of a run on the original libraries")
    if parts:
        parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    del sys.argv[1:]  # some pipelines parse them again
    sys.path.insert(0, str(args.checkout))
    args.out.mkdir(parents=True, exist_ok=True)
    if ON_GPU and is_capped:
        torch.cuda.set_per_process_memory_fraction(min(1.0, MEMORY_CAP / torch.cuda.mem_get_info()[1]))
    torch.manual_seed(0)
    np.random.seed(0)
    return args


@contextlib.contextmanager
def stage(name):
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    begun = time.perf_counter()
    yield
    torch.cuda.synchronize()
    peak = ""
    if ON_GPU:
        used, held = torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()
        peak = f", peak {used / 1e9:.1f} GB of {held / 1e9:.1f} held"
    print(f"== {name}: {time.perf_counter() - begun:.0f} s{peak}", flush=True)


def noise(name, *shape):
    """The same for the same name, whichever libraries have drawn random numbers before."""
    return torch.randn(shape, generator=torch.Generator("cuda").manual_seed(zlib.crc32(name.encode())), device="cuda")


@torch.no_grad()
def randomised(model):
    """Output layers start at zero, which would hide every mistake before them. Only the norms' ones are kept."""
    for name, weight in model.cuda().named_parameters():
        if not (weight == 1).all():
            weight.copy_(noise(name, *weight.shape) * (weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.02))
    return model.eval()


def spot(data):
    """Spot's surface in a cube of side 0.9 around the origin, and a splat of it: discs that lie in that surface."""
    textured = trimesh.load(data / "spot.obj", process=False)
    textured.apply_translation(-textured.bounds.mean(0))
    textured.apply_scale(0.9 / textured.extents.max())
    image = Image.open(data / "spot_texture.png")
    textured.visual = trimesh.visual.TextureVisuals(uv=textured.visual.uv, image=image)
    positions, faces, colors = trimesh.sample.sample_surface(textured, POINTS, sample_color=True, seed=0)
    x, y, z = textured.face_normals[faces].T
    quats = trimesh.unitize(np.stack([1 + z, -y, x, 0 * x], 1))  # the shortest turn from z to the normal
    scales = np.tile([0.9, 0.9, 0.09], (POINTS, 1)) / math.sqrt(POINTS)
    arrays = {"means": positions, "quats": quats, "scales": scales, "colors": colors[:, :3] / 255}
    discs = SimpleNamespace(**{name: torch.tensor(np.array(array)).float().cuda() for name, array in arrays.items()})
    return trimesh.Trimesh(textured.vertices, textured.faces).subdivide().subdivide(), discs


def psnr(name, got, want, mask):
    """Over the object's pixels alone, since an empty background would flatter it."""
    decibels = -10 * math.log10(((got - want)[mask] ** 2).mean().item())
    print(f"== {name}: {decibels:.1f} dB", flush=True)
    return decibels


def save_rows(path, *rows):
    """Each row is [images, height, width, 3], from 0 to 1."""
    sheet = torch.cat([torch.cat(list(row), 1) for row in rows]).detach()
    Image.fromarray((sheet.clamp(0, 1) * 255).round().byte().cpu().numpy()).save(path)


def views_around(count, distance=2.0):
    """World-to-camera matrices in OpenCV's convention, at angles that no pipeline bakes from."""
    views = torch.eye(4).repeat(count, 1, 1)
    for view, turn in zip(views, torch.arange(count) * 2 * math.pi / count + 0.4, strict=True):
        forward = -torch.nn.functional.normalize(torch.stack([turn.sin(), 0.4 * (2 * turn).cos(), turn.cos()]), dim=0)
        right = torch.nn.functional.normalize(torch.linalg.cross(forward, torch.tensor([0.0, 1, 0])), dim=0)
        view[:3, :3], view[2, 3] = torch.stack([right, torch.linalg.cross(forward, right), forward]), distance
    return views.cuda()


def draw_textured(path, views, size, focal):
    """A saved mesh's unlit colours and coverage. `focal` is in image widths."""
    import nvdiffrast.torch as dr

    mesh = trimesh.load(path, force="mesh", process=False)
    material = mesh.visual.material
    image = getattr(material, "baseColorTexture", None) or material.image
    arrays = mesh.vertices, mesh.visual.uv, np.array(image.convert("RGB"))[::-1] / 255
    vertices, uv, texture = (torch.tensor(np.array(array)).float().cuda() for array in arrays)
    faces = torch.tensor(np.array(mesh.faces)).int().cuda()
    x, y, z = (vertices @ views[:, :3, :3].mT + views[:, None, :3, 3]).unbind(-1)
    clip = torch.stack([2 * focal * x, 2 * focal * y, z - 1, z], -1)
    rast, rast_db = dr.rasterize(dr.RasterizeCudaContext(), clip, faces, (size, size))
    colors = dr.texture(texture[None], *dr.interpolate(uv[None], rast, faces, rast_db, "all"))
    return colors * (rast[..., 3:] > 0), rast[..., 3] > 0
