"""What the runtime itself costs: the host time of one launch, and the first training step on a cold cache.

python benchmarks/launch.py [--device cuda]
"""

import argparse
import functools
import importlib.util
import os
import statistics
import tempfile
import time

import torch

import any3d
from any3d import mesh
from any3d.mesh import shapes

# As many arguments as the longest list in the package, texture_backward's.
TENSORS, SCALARS = 10, 6


def first_step_seconds(device, synchronize):
    vertices, tri = (value.to(device) for value in shapes.torus(64, 48))
    camera = shapes.perspective(2.4, 1.0, 0.1, 20.0) @ shapes.look_at_origin(torch.zeros(1), 0.5, 2.6)
    pos = shapes.transform(vertices, camera.to(device)).requires_grad_()
    tex = torch.rand(1, 1024, 1024, 3, device=device, requires_grad=True)
    synchronize()
    start = time.perf_counter()
    rast, rast_db = mesh.rasterize(pos, tri, (512, 512))
    color = mesh.texture(tex, *mesh.interpolate(vertices[:, :2], rast, tri, rast_db, "all"))
    mesh.antialias(color, rast, pos, tri).sum().backward()
    synchronize()
    return time.perf_counter() - start


def host_microseconds(call, synchronize):
    times = []
    for _ in range(50):
        synchronize()
        start = time.perf_counter()
        for _ in range(200):  # few enough that the driver's queue never fills
            call()
        times.append((time.perf_counter() - start) / 200)
    return statistics.median(times) * 1e6


def launches(device):
    """A launch looks its kernel up, checks and packs its arguments, and calls the driver."""
    for tensors, scalars in ((2, 1), (TENSORS, SCALARS)):
        parameters = [f"float* t{i}" for i in range(tensors)] + [f"int s{i}" for i in range(scalars)]
        source, what = (
            f'extern "C" __global__ void idle({", ".join(parameters)}) {{}}',
            f"{tensors + scalars} arguments",
        )
        arguments = [torch.zeros(4, device=device)] * tensors + [1] * scalars
        yield f"any3d.Kernel, {what}", functools.partial(any3d.Kernel(source), *arguments, threads=1)
        if device.type == "cuda" and importlib.util.find_spec("cupy"):
            import cupy

            arguments = (cupy.zeros(4, "float32"),) * tensors + (cupy.int32(1),) * scalars
            yield (
                f"CuPy's RawKernel, {what}",
                functools.partial(cupy.RawKernel(source, "idle"), (1,), (256,), arguments),
            )
    op = any3d.register_op("idle", "KERNEL idle(const float* x, float* out, i64 x_numel) {}", lambda x: x)
    yield "a registered op, with its output", functools.partial(op, torch.zeros(4, device=device))


def main():
    os.environ.update(CUDA_CACHE_DISABLE="1", AMD_COMGR_CACHE="0")  # the compilers' own caches, before they start
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(parser.parse_args().device)
    synchronize = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ANY3D_CACHE"] = folder
        print(f"first training step, cold cache: {first_step_seconds(device, synchronize):.2f} s")
        for name, call in launches(device):
            print(f"{name}: {host_microseconds(call, synchronize):.1f} us")


if __name__ == "__main__":
    main()
