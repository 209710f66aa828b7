"""Recover a shape and its texture from pictures of it, starting from a grey sphere.

python examples/recover.py

The picture's rows are the start, the result and the target, from views that the fit never used.
"""

import argparse
import math
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image
from tqdm import trange

from any3d import mesh

RINGS, SEGMENTS, TEXTURE_SIZE = 32, 48, (64, 128)


def sphere():
    """Vertices and triangles of a closed surface, and texture coordinates with triangles of their own for the seam."""
    ring, segment = torch.meshgrid(torch.arange(RINGS + 1), torch.arange(SEGMENTS + 1), indexing="ij")
    uv = torch.stack([segment / SEGMENTS, ring / RINGS], -1).view(-1, 2)
    grid = torch.arange(len(uv)).view(RINGS + 1, SEGMENTS + 1)
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    uv_tri = torch.cat([torch.stack([a, c, b], -1)[1:], torch.stack([a, d, c], -1)[:-1]]).view(-1, 3)
    joined = torch.where(ring % RINGS == 0, 0, segment % SEGMENTS) + ring * SEGMENTS  # the poles and the seam
    _, vertex_of = joined.flatten().unique(return_inverse=True)
    around, up = uv[:, 0] * 2 * math.pi, uv[:, 1] * math.pi
    points = torch.stack([up.sin() * around.cos(), -up.cos(), up.sin() * around.sin()], 1)
    vertices = torch.zeros(vertex_of.max() + 1, 3).index_copy(0, vertex_of, points)
    return vertices, vertex_of[uv_tri].int(), uv, uv_tri.int()


def pumpkin(directions):
    """The hidden target: a ribbed, flattened ball with a stalk, and its skin."""
    x, y, z = directions.unbind(1)
    ribs = 1 + 0.1 * (3 * torch.atan2(z, x)).cos().abs() * (1 - y**2)
    dimples, stalk = 1 - 0.3 * y**8, 0.75 * (45 * (y - 1)).exp()
    vertices = directions * (ribs * dimples + stalk)[:, None] * torch.tensor([0.8, 0.68, 0.8])

    v, u = torch.meshgrid(*((torch.arange(size) + 0.5) / size for size in TEXTURE_SIZE), indexing="ij")
    groove = (1 - (6 * math.pi * u).cos().abs())[..., None] ** 2
    skin = torch.lerp(torch.tensor([1.0, 0.55, 0.1]), torch.tensor([0.6, 0.2, 0.05]), groove)
    dots = ((24 * math.pi * u).cos() * (12 * math.pi * v).cos() - 0.75)[..., None].mul(12).sigmoid()
    skin = torch.lerp(skin, torch.tensor([1.0, 0.95, 0.7]), dots)
    return vertices, torch.lerp(skin, torch.tensor([0.2, 0.45, 0.15]), ((v - 0.89) * 90).sigmoid()[..., None])[None]


def cameras(azimuth, elevation, distance=3.2, focal=3.0, near=1.0, far=6.0):
    """[views, 4, 4] matrices from the world to clip space."""
    back = torch.stack([azimuth.sin() * elevation.cos(), elevation.sin(), azimuth.cos() * elevation.cos()], 1)
    right = torch.stack([azimuth.cos(), torch.zeros_like(azimuth), -azimuth.sin()], 1)
    view = torch.eye(4).repeat(len(azimuth), 1, 1)
    view[:, :3, :3], view[:, 2, 3] = torch.stack([right, torch.linalg.cross(back, right), back], 1), -distance
    depth = [0, 0, (far + near) / (near - far), 2 * far * near / (near - far)]
    return torch.tensor([[focal, 0, 0, 0], [0, focal, 0, 0], depth, [0, 0, -1, 0]]) @ view


class Renderer:
    def __init__(self, tri, uv, uv_tri):
        self.tri, self.mapping, self.topology = tri, {"uv": uv, "uv_tri": uv_tri}, mesh.build_topology(tri)

    def __call__(self, vertices, texture, matrices, size):
        """Lit colour and coverage, [views, size, size, 4]."""
        pos = F.pad(vertices, (0, 1), value=1.0) @ matrices.mT
        look = {"colors": self.light(vertices), "tex": texture, **self.mapping}
        return mesh.render(pos, self.tri, (size, size), **look, alpha=True, topology=self.topology)

    def light(self, vertices):
        a, b, c = vertices[self.tri.long()].unbind(1)
        areas = torch.linalg.cross(b - a, c - a).repeat_interleave(3, 0)
        normals = F.normalize(torch.zeros_like(vertices).index_add(0, self.tri.flatten(), areas), dim=1)
        return 0.7 + 0.3 * normals @ vertices.new_tensor([[0.48], [0.8], [0.36]])


def smoothing_matrix(tri, count, stiffness=8.0):
    """Spreads each vertex's step over its neighbours, which keeps the surface from tangling."""
    neighbours = torch.zeros(count, count, device=tri.device)
    neighbours[tri.flatten(), tri.roll(1, 1).flatten()] = 1
    return torch.linalg.inv(torch.diag(1 + stiffness * neighbours.sum(1)) - stiffness * neighbours)


def psnr(image, target):
    return -10 * F.mse_loss(image[..., :3], target[..., :3]).log10().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-o", "--output", type=Path, default=Path("out/recover.png"))
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()
    torch.manual_seed(0)

    directions, *layout = sphere()
    tri, uv, uv_tri = (value.to(args.device) for value in layout)
    render = Renderer(tri, uv, uv_tri)
    target = [value.to(args.device) for value in pumpkin(directions)]
    views = cameras(torch.rand(64) * 2 * math.pi, torch.rand(64) * 2.2 - 1.1).to(args.device)
    pictures = render(*target, views, 128)

    start = directions.to(args.device) * 0.7
    smooth = smoothing_matrix(tri, len(start))
    push = torch.zeros_like(start, requires_grad=True)
    texture = torch.full_like(target[1], 0.6, requires_grad=True)
    unseen = cameras(torch.arange(4) * 1.3, torch.tensor([0.0, 0.35, 0.8, -0.4])).to(args.device)
    before = render(start, texture, unseen, 256).detach()

    optimizer = torch.optim.Adam([{"params": [push], "lr": 0.03}, {"params": [texture], "lr": 0.02}])
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.steps)
    for _ in trange(args.steps, desc="fitting", mininterval=1):
        chosen = torch.randint(len(views), (4,))
        loss = F.mse_loss(render(start + smooth @ push, texture, views[chosen], 128), pictures[chosen])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()

    after, wanted = render(start + smooth @ push, texture, unseen, 256).detach(), render(*target, unseen, 256)
    print(f"PSNR on unseen views: {psnr(before, wanted):.1f} dB at the start, {psnr(after, wanted):.1f} dB at the end")
    sheet = torch.cat([torch.cat(list(row.flip(1)), 1) for row in (before, after, wanted)])
    on_white = (sheet[..., :3] + 1 - sheet[..., 3:]).clamp(0, 1)
    args.output.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((on_white * 255).byte().cpu().numpy()).save(args.output)
    print(f"wrote {args.output}")


if __name__ == "__main__":
    main()
