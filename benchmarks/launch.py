"""What the runtime itself costs: the host time of one launch, and the first training step on a cold cache.

python benchmarks/launch.py [--device cuda]
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import torch

from any3d import mesh
from any3d.mesh import shapes
from any3d.runtime import Program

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


def launch_microseconds(folder, device, synchronize):
    """Looking the kernel up, checking and packing its arguments, and the driver's call."""
    parameters = [f"float* t{i}" for i in range(TENSORS)] + [f"int s{i}" for i in range(SCALARS)]
    path = Path(folder, "idle.hip")
    path.write_text(f"#pragma any3d generic\nKERNEL idle({', '.join(parameters)}) {{}}\n")
    program, tensor = Program(path), torch.zeros(4, device=device)
    arguments, device, times = [tensor] * TENSORS + [1] * SCALARS, tensor.device, []
    for _ in range(50):
        synchronize()
        start = time.perf_counter()
        for _ in range(200):  # few enough that the driver's queue never fills
            program.kernel("idle", device, CHANNELS=3).launch(1, *arguments)
        times.append((time.perf_counter() - start) / 200)
    return statistics.median(times) * 1e6


def main():
    os.environ.update(CUDA_CACHE_DISABLE="1", AMD_COMGR_CACHE="0")  # the compilers' own caches, before they start
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(parser.parse_args().device)
    synchronize = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ANY3D_CACHE"] = folder
        print(f"first training step, cold cache: {first_step_seconds(device, synchronize):.2f} s")
        microseconds = launch_microseconds(folder, device, synchronize)
        print(f"one launch with {TENSORS} tensors and {SCALARS} scalars: {microseconds:.1f} us")


if __name__ == "__main__":
    main()
