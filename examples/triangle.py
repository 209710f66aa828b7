"""Draw one triangle with a colour at each corner.

any3d run examples/triangle.py
"""

import argparse
from pathlib import Path

import nvdiffrast.torch as dr
import torch
from PIL import Image

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("-o", "--output", type=Path, default=Path("out/triangle.png"))
output = parser.parse_args().output
device = "cuda" if torch.cuda.is_available() else "cpu"

pos = torch.tensor([[[-0.85, -0.7, 0, 1], [0.85, -0.55, 0, 1], [-0.1, 0.85, 0, 1]]], device=device)  # x, y, z, w
tri = torch.tensor([[0, 1, 2]], dtype=torch.int32, device=device)
colors = torch.eye(3, device=device)

rast, _ = dr.rasterize(dr.RasterizeCudaContext(), pos, tri, resolution=(256, 256))
image, _ = dr.interpolate(colors, rast, tri)
image = dr.antialias(image, rast, pos, tri)

output.parent.mkdir(parents=True, exist_ok=True)
Image.fromarray((image[0].flip(0).clamp(0, 1) * 255).byte().cpu().numpy()).save(output)  # row 0 is the bottom
print(f"wrote {output}")
