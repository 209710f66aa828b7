"""Unwraps mesh files with `surface.unwrap` and with xatlas, and prints a row of figures for each side.

Stretch is Sander's L2 norm, where 1 is none. The worst is that of the most distorted face, leaving out the worst
thousandth of the area. Both sides get the same welded mesh, and a padding of 2 texels in a texture of 1024.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
import xatlas

from any3d import surface
from any3d.cli.export.source import Source
from any3d.cli.options import add_device_option
from any3d.io import read_model
from any3d.surface.twins.atlas import areas, stretches

SIZE = 1024


def ours(vertices, faces):
    cut = surface.unwrap(vertices, faces, SIZE)
    return cut.uvs[cut.faces].cpu(), int(cut.charts.max()) + 1, 1.0


def theirs(vertices, faces):
    atlas, packing = xatlas.Atlas(), xatlas.PackOptions()
    packing.resolution, packing.padding = SIZE, 1  # it pads each chart, and so the gap twice
    atlas.add_mesh(vertices.cpu().numpy(), faces.cpu().numpy().astype(np.uint32))
    atlas.generate(pack_options=packing)
    _, flat_faces, uvs = atlas[0]
    return torch.from_numpy(uvs[flat_faces]), atlas.chart_count, atlas.width / atlas.height


def figures(unwrap, vertices, faces):
    start = time.perf_counter()
    flat, charts, aspect = unwrap(vertices, faces)
    seconds, triangles, flat = time.perf_counter() - start, vertices[faces].cpu().double(), flat.double()
    weights = torch.linalg.cross(*(triangles[:, 1:] - triangles[:, :1]).unbind(1)).norm(dim=1) * (areas(flat) != 0)
    both = stretches(triangles, flat * torch.tensor([aspect, 1]))
    norm = ((both.square().mean(1) * weights).sum() / weights.sum()).sqrt()
    worst, order = both[:, 0].maximum(1 / both[:, 1]).sort()
    worst = worst[torch.searchsorted(weights[order].cumsum(0), 0.999 * weights.sum())]
    return f"{norm:7.3f}{worst:7.2f}{charts:7}{float(areas(flat).abs().sum()):6.0%}{seconds:8.2f}"


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("models", type=Path, nargs="+")
add_device_option(parser)
args = parser.parse_args()
print(f"{'ours, then xatlas':22}{'faces':>8}", *["|stretch  worst charts  used seconds"] * 2)
for path in args.models:
    welded = surface.remove_degenerate_faces(*Source(read_model(path).parts, args.device).surface)
    mesh = (
        welded.vertices * (100 / welded.vertices.std()),
        surface.unify_winding(welded.faces),
    )  # xatlas drops small faces
    print(f"{path.stem:22}{len(mesh[1]):8}", *(f"|{figures(side, *mesh)}" for side in (ours, theirs)), flush=True)
