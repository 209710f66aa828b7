"""Times `rasterize` on small scenes at 512 x 512, by triangles in four launches and by regions in one.

python benchmarks/regions.py

The host's time is that of a call that does not wait. The GPU's is that of calls that were queued behind other work.
"""

import time
from unittest import mock

import torch

from any3d import mesh
from any3d.mesh import regions, shapes
from any3d.op import OPS

CALLS = 50


def torus(rings, sides, distance):
    vertices, tri = shapes.torus(rings, sides)
    camera = shapes.perspective(2.2, 1.0, 0.1, 20.0) @ shapes.look_at_origin(torch.tensor([0.7]), 0.5, distance)
    return shapes.transform(vertices, camera), tri


def microseconds(pos, tri):
    """Of the host, and of the GPU."""
    OPS["rasterize"].cache_clear()
    mesh.rasterize(pos, tri, (512, 512))
    start, end, rounds = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True), []
    for _ in range(7):
        torch.cuda._sleep(20_000_000)
        start.record()
        began = time.perf_counter()
        for _ in range(CALLS):
            mesh.rasterize(pos, tri, (512, 512))
        host = time.perf_counter() - began
        end.record()
        end.synchronize()
        rounds.append((host * 1e6 / CALLS, start.elapsed_time(end) * 1e3 / CALLS))
    return torch.tensor(rounds).median(0).values.tolist()


if __name__ == "__main__":
    scenes = {
        "1,600 triangles": torus(40, 20, 2.6),
        "6,400 triangles": torus(80, 40, 2.6),
        "The same, small in the picture": torus(80, 40, 15.0),
    }
    print("| Scene | Host | GPU |\n|---|---|---|")
    for name, scene in scenes.items():
        pos, tri = (each.cuda() for each in scene)
        with mock.patch.object(regions, "MOST_TRIANGLES", -1):
            by_triangles = microseconds(pos, tri)
        cells = (f"{a:.0f} / {b:.0f}" for a, b in zip(by_triangles, microseconds(pos, tri), strict=True))
        print(f"| {name} |", " | ".join(cells), "|")
