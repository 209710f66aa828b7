"""Time the reference workloads through the original import names, so one script serves both sides.

    python benchmarks/workloads.py mesh       # the original
    any3d run benchmarks/workloads.py mesh

compare.py runs both. A figure is the median wall time of one call in ms, synchronised, after warm-up. Without
--data, tori with as many triangles stand in for Spot and the Stanford Bunny.
"""

import argparse
import ctypes
import fnmatch
import functools
import importlib
import json
import math
import re
import statistics
import time
from pathlib import Path

import torch
import torch.nn.functional as F

import any3d
from any3d.mesh import shapes

STAND_INS = {"spot": (61, 48), "bunny": (230, 151)}


def seconds_of(call, device):
    sync = torch.cuda.synchronize if device != "cpu" else lambda: None
    sync()
    start = time.perf_counter()
    call()
    sync()
    return time.perf_counter() - start


def median_ms(call, device, seconds=0.4):
    for _ in range(3 if device != "cpu" else 1):
        call()
    times, end = [], time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < end:
        times.append(seconds_of(call, device))
    return statistics.median(times) * 1e3


def peak_megabytes(call, device="cuda"):
    """The most that the GPU's allocator or the process holds during one call, beyond what it held before."""
    if device == "cpu":
        return peak_resident_megabytes(call)
    from any3d.runtime.spares import drop_spares  # only here, since versions.py runs this file on older releases

    drop_spares()  # so that they count
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return (torch.cuda.max_memory_allocated() - before) / 2**20


def peak_resident_megabytes(call):
    """NaN where the system is not Linux with glibc."""

    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 2**10

    try:
        ctypes.CDLL("libc.so.6").malloc_trim(0)  # or the call would reuse, unseen, what earlier ones freed
        Path("/proc/self/clear_refs").write_text("5")  # Linux then starts the peak again from the present size
    except OSError:
        return math.nan
    before = peak()
    call()
    return peak() - before


def load(name, data):
    """Vertices in the unit ball, triangles, texture coordinates and their triangles."""
    if data is None:
        return torus(*STAND_INS[name])
    rows = [line.split() for line in (data / f"{name}.obj").read_text().splitlines() if line.strip()]
    v = torch.tensor([[float(x) for x in r[1:4]] for r in rows if r[0] == "v"])
    uv = torch.tensor([[float(x) for x in r[1:3]] for r in rows if r[0] == "vt"])
    f = torch.tensor([[[int(i) - 1 for i in c.split("/")] for c in r[1:]] for r in rows if r[0] == "f"]).int()
    v = v - (v.amax(0) + v.amin(0)) / 2
    v = v / v.norm(dim=1).max()
    return v, f[..., 0].contiguous(), uv if len(uv) else v[:, :2] / 2 + 0.5, f[..., -1].contiguous()


def torus(rings, sides):
    v, f = shapes.torus(rings, sides)
    # Unrolled onto the unit square, with the triangles that close the two seams moved to its far side.
    corners = torch.stack([f // sides / rings, f % sides / sides], -1)
    corners += corners.amax(1, keepdim=True) - corners > 0.5
    return v, f, corners.view(-1, 2), torch.arange(f.numel()).view(-1, 3).int()


def subdivide(v, f):
    edges, index = f[:, [0, 1, 1, 2, 2, 0]].view(-1, 2).sort(1)[0].unique(dim=0, return_inverse=True)
    corners = torch.cat([f, index.view(-1, 3).int() + len(v)], 1)
    return torch.cat([v, v[edges].mean(1)]), corners[:, [0, 3, 5, 3, 1, 4, 5, 4, 2, 3, 4, 5]].reshape(-1, 3)


def orbit(v, views, distance=2.6, focal=2.4, near=0.1, far=20.0):
    angle = torch.arange(views)[:, None] * 2 * math.pi / views + 0.3
    x = v[:, 0] * angle.cos() + v[:, 2] * angle.sin()
    z = v[:, 2] * angle.cos() - v[:, 0] * angle.sin() - distance
    depth = -(far + near) / (far - near) * z - 2 * far * near / (far - near)
    return torch.stack([x * focal, v[:, 1].expand_as(x) * focal, depth, -z], -1)


def mesh_scenes(data):
    """name, clip-space positions, triangles, uv, uv triangles, resolution"""
    v, f, uv, ft = load("spot", data)
    yield "spot_6k_1x512", orbit(v, 1), f, uv, ft, 512
    yield "spot_6k_252x160", orbit(v, 252), f, uv, ft, 160
    yield "spot_uv_atlas_1x4096", F.pad(F.pad(uv * 2 - 1, (0, 1)), (0, 1), value=1.0)[None], ft, uv, ft, 4096
    yield "spot_from_inside_4x1024", orbit(v, 4, distance=0.0, focal=0.8), f, uv, ft, 1024
    v, f, uv, ft = load("bunny", data)
    yield "bunny_69k_8x1024", orbit(v, 8), f, uv, ft, 1024
    v, f = subdivide(*subdivide(v, f))
    yield "bunny_1m_4x1024", orbit(v, 4), f, v[:, :2] / 2 + 0.5, f, 1024
    v = (torch.rand(20_000, 1, 3) - 0.5 + torch.randn(20_000, 3, 3) * 0.06).view(-1, 3)
    f = torch.arange(len(v)).view(-1, 3).int()
    yield "overdraw_20k_1x1024", orbit(v, 1), f, torch.rand(len(v), 2), f, 1024


def mesh(device, data, is_fused=False):
    import nvdiffrast.torch as dr

    ctx = dr.RasterizeCudaContext()
    tex = torch.rand(1, 1024, 1024, 3, device=device, requires_grad=True)
    for name, *tensors, size in mesh_scenes(data):
        pos, tri, uv, uv_tri = (t.to(device).contiguous() for t in tensors)
        pos.requires_grad_()
        cotangent = torch.rand(len(pos), size, size, 3, device=device)

        def render():
            if is_fused:
                return any3d.mesh.render(pos, tri, (size, size), tex=tex, uv=uv, uv_tri=uv_tri)
            rast, db = dr.rasterize(ctx, pos, tri, (size, size))
            st, st_da = dr.interpolate(uv[None], rast, uv_tri, db, "all")
            color = dr.texture(tex, st, st_da) * (rast[..., 3:] > 0)
            return dr.antialias(color, rast, pos, tri)

        if not is_fused:
            yield f"{name}/rasterize", torch.no_grad()(lambda: dr.rasterize(ctx, pos, tri, (size, size)))
        yield f"{name}/render", torch.no_grad()(render)
        yield f"{name}/train", lambda: torch.autograd.grad(render(), (pos, tex), cotangent)


def surface(count, data):
    v, f, _, _ = load("bunny", data)
    corners = v[f.long()]
    area = torch.linalg.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]).norm(dim=1)
    weights = F.normalize(-torch.rand(count, 3, 1).clamp_min(1e-9).log(), p=1, dim=1)
    return (corners[torch.multinomial(area, count, replacement=True)] * weights).sum(1)


def splat_scenes(device, data):
    """name, the Gaussians, the camera, and the degree of the harmonics"""
    for name, count, width, height, degree in [
        ("object_30k_512", 30_000, 512, 512, 0),
        ("object_400k_1024", 400_000, 1024, 1024, 0),
        ("scene_2m_1080p", 2_000_000, 1920, 1080, 3),
    ]:
        means = surface(count, data)
        size = 1.2 / math.sqrt(count)
        if name.startswith("scene"):  # an object inside a cloud of clutter
            means[count // 4 :] = F.normalize(torch.randn(count * 3 // 4, 3)) * (
                3.5 + 3 * torch.rand(count * 3 // 4, 1)
            )
            size = size * 2 * means.norm(dim=1, keepdim=True).clamp_min(1)
        scales = size * (torch.randn(count, 3) * 0.7).exp()
        sh = torch.randn(count, (degree + 1) ** 2, 3) * 0.2
        params = [means, torch.randn(count, 4), scales, (torch.randn(count) * 2).sigmoid(), sh]
        view = torch.eye(4, device=device)[None]
        view[0, 2, 3] = 2.6
        k = torch.tensor([[[1.2 * height, 0, width / 2], [0, 1.2 * height, height / 2], [0, 0, 1]]], device=device)
        yield name, [p.to(device) for p in params], (view, k, width, height), degree


def splat(device, data):
    from gsplat import rasterization

    for name, values, camera, degree in splat_scenes(device, data):
        params, cotangent = [p.requires_grad_() for p in values], torch.rand(1, camera[3], camera[2], 3, device=device)

        def render():
            return rasterization(*params, *camera, sh_degree=degree, packed=False)[0]

        yield f"{name}/render", torch.no_grad()(render)
        yield f"{name}/train", lambda: torch.autograd.grad(render(), params, cotangent)


def sparse_scenes(device, data):
    """name, features, indices, and the side of the grid"""
    points, dtype = surface(6_000_000, data).to(device), torch.float32 if device == "cpu" else torch.float16
    points = points / points.abs().max() * 0.499 + 0.5
    for size, channels in [(64, 1024), (64, 128), (128, 256), (256, 96), (512, 32)]:
        indices = F.pad((points * size).int().unique(dim=0), (1, 0))
        features = torch.randn(len(indices), channels, device=device, dtype=dtype, requires_grad=True)
        yield f"grid{size}_{len(indices) // 1000}k_c{channels}", features, indices, size


def sparse(device, data):
    import spconv.pytorch as spconv

    for name, features, indices, size in sparse_scenes(device, data):
        channels, cotangent = features.shape[1], torch.randn_like(features)
        conv = spconv.SubMConv3d(channels, channels, 3, indice_key="a").to(features)

        def first():
            return conv(spconv.SparseConvTensor(features, indices, [size] * 3, 1))

        mapped = functools.cache(lambda: first().replace_feature(features))
        yield f"{name}/first_layer", torch.no_grad()(first)
        yield f"{name}/next_layer", torch.no_grad()(lambda: conv(mapped()))
        yield f"{name}/train", lambda: torch.autograd.grad(conv(mapped()).features, (features, conv.weight), cotangent)


def fused(device, data):
    """The scenes of `mesh` through `any3d.mesh.render`, where any3d serves nvdiffrast, and else on the original."""
    from any3d.dropin.finder import is_ours

    return mesh(device, data, is_ours(importlib.import_module("nvdiffrast")))


def flex_gemm(device, data):
    from flex_gemm.ops.spconv import sparse_submanifold_conv3d

    for name, features, indices, size in sparse_scenes(device, data):
        channels, cotangent = features.shape[1], torch.randn_like(features)
        weight = (torch.randn(channels, 3, 3, 3, channels) / channels).to(features).requires_grad_()
        convolve = functools.partial(
            sparse_submanifold_conv3d, features, indices, torch.Size([1, channels, *[size] * 3]), weight
        )
        bias = features.new_zeros(channels)
        cache = functools.cache(lambda: convolve(bias)[1])
        yield f"{name}/first_layer", torch.no_grad()(lambda: convolve(bias))
        yield f"{name}/next_layer", torch.no_grad()(lambda: convolve(bias, cache()))
        yield f"{name}/train", lambda: torch.autograd.grad(convolve(bias, cache())[0], (features, weight), cotangent)


FAMILIES = {"mesh": mesh, "fused": fused, "splat": splat, "sparse": sparse, "flex_gemm": flex_gemm}
ORIGINALS = dict.fromkeys(["mesh", "fused"], "nvdiffrast.torch")
ORIGINALS |= {"splat": "gsplat", "sparse": "spconv.pytorch", "flex_gemm": "flex_gemm.ops.spconv"}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("family", choices=list(FAMILIES))
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--data", type=Path, help="a folder with spot.obj and bunny.obj")
    parser.add_argument("--json", type=Path, help="write the figures here, after each row")
    parser.add_argument("--capture", action="store_true", help="replay each call as a graph; for mesh under any3d")
    parser.add_argument("--one-thread", action="store_true", help="keep autograd on the calling thread")
    args = parser.parse_intermixed_args()
    torch.autograd.set_multithreading_enabled(not args.one_thread)
    torch.manual_seed(0)
    results = {"import_s": seconds_of(lambda: importlib.import_module(ORIGINALS[args.family]), args.device), "rows": {}}
    for name, call in FAMILIES[args.family](args.device, args.data):
        if any(fnmatch.fnmatch(name, p) for p in args.patterns):
            row = results["rows"][name] = {"first_s": seconds_of(call, args.device)}
            row["ms"] = median_ms(any3d.capture(call) if args.capture else call, args.device)
            row["mb"] = peak_megabytes(call, args.device)
            print(f"{name:40}{row['ms']:10.3f} ms{row['mb']:9.1f} MB", flush=True)
            if args.json:
                args.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
