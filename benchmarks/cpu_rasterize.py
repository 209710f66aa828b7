"""Time `rasterize` on the CPU beside DRTK, whose `rasterize` and `render` together give ids, depth and barycentrics.

python benchmarks/cpu_rasterize.py [--data FOLDER]
"""

import argparse
import statistics
from pathlib import Path

import drtk
import torch
from workloads import median_ms, mesh_scenes

from any3d import mesh


def with_drtk(pos, tri, size):
    pixels = torch.cat([(pos[..., :2] / pos[..., 3:] + 1) * size / 2 - 0.5, pos[..., 3:]], -1)

    def call():
        ids = drtk.rasterize(pixels, tri, size, size)
        return ids, drtk.render(pixels, tri, ids)

    return call


def row(pos, tri, size):
    """Both times, and the share of pixels that one side covers and the other does not."""
    calls = with_drtk(pos, tri, size), lambda: mesh.rasterize(pos, tri, (size, size))
    differing = ((calls[0]()[0] >= 0) != (calls[1]()[0][..., 3] > 0)).float().mean()
    turns = [[median_ms(call, "cpu", 0) for call in calls] for _ in range(3)]
    return *map(statistics.median, zip(*turns, strict=True)), differing


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="a folder with spot.obj and bunny.obj")
    torch.manual_seed(0)
    print(f"{'':28}{'DRTK ms':>10}{'any3d ms':>10}{'':8}  coverage differs")
    for name, pos, tri, _, _, size in mesh_scenes(parser.parse_args().data):
        if (pos[..., 3] > 0).all():  # DRTK does not clip
            theirs, ours, differing = row(pos, tri, size)
            print(f"{name:28}{theirs:10.1f}{ours:10.1f}{theirs / ours:7.2f}x  {differing:.4%}", flush=True)
