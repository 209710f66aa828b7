"""The time and peak memory of each stage of an export, and how they grow with ten times the faces and texels.

python benchmarks/export_stages.py [--faces 10000000] [--device cuda]

The source is a wrinkled torus. It is simplified to a tenth, and gets a texture with 16 texels for each face.
"""

import argparse
import math

import torch
from workloads import median_ms, peak_megabytes

from any3d import surface
from any3d.cli.options import add_device_option
from any3d.surface.twins.scene import torus


def stages(faces, device):
    vertices, triangles = (each.to(device) for each in torus(*(round(math.sqrt(faces * k)) for k in (1.25, 0.4)), 0))
    source = surface.Surface(vertices + 0.006 * (70 * vertices.roll(1, 1)).sin(), triangles)
    size, paint = 4 * round(math.sqrt(faces / 10)), surface.vertex_paint(source.vertices.repeat(1, 2), source.faces)
    light = surface.simplify(*source, faces // 10)
    cut = surface.unwrap(*light, size)
    normals = surface.vertex_normals(*light)[cut.sources]
    return {
        "build_bvh": lambda: surface.build_bvh(*source),
        "simplify": lambda: surface.simplify(*source, faces // 10),
        "unwrap": lambda: surface.unwrap(*light, size),
        "bake": lambda: surface.bake(*cut[:3], source, paint, size),
        "bake, with a normal map": lambda: surface.bake(*cut[:3], source, paint, size, normals=normals),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--faces", type=int, default=10_000_000)
    add_device_option(parser)
    args = parser.parse_args()
    small, large = (
        {
            name: torch.tensor([median_ms(call, args.device.type), peak_megabytes(call, args.device.type)])
            for name, call in stages(faces, args.device).items()
        }
        for faces in (args.faces // 10, args.faces)
    )
    for name in small:
        cells = zip(small[name], large[name], ("ms", "MB"), strict=True)
        print(f"{name:26}", *(f"{a:9.1f} to {b:7.1f} {unit} ({b / a:4.1f}x)" for a, b, unit in cells))
