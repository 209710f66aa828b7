"""Fit Gaussians to a COLMAP scene, or to views of a torus, and write a standard splat.ply.

python examples/fit_splats.py [SCENE] && any3d render out/splat.ply -o out/splat.png

SCENE has the folders images and sparse/0, with undistorted pictures. Reading it needs `pip install pycolmap`.
"""

import argparse
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from tqdm import trange

from any3d import image, mesh, splat
from any3d.mesh import shapes

DEGREE = 3
RATES = {"means": 8e-4, "quats": 1e-2, "log_scales": 2e-2, "logits": 5e-2, "first": 5e-2, "further": 5e-4}


class View(NamedTuple):
    picture: torch.Tensor  # [1, height, width, 3]
    pose: torch.Tensor  # [1, 4, 4]
    lens: torch.Tensor  # [1, 3, 3]

    def camera(self):
        return self.pose, self.lens, self.picture.shape[2], self.picture.shape[1]


def read_colmap(folder, size):
    """The views, shrunk to at most `size` pixels a side, and the sparse points with their colours."""
    import pycolmap

    model, views = pycolmap.Reconstruction(folder / "sparse/0"), []
    for shot in sorted(model.images.values(), key=lambda shot: shot.name):
        if "PINHOLE" not in shot.camera.model.name:
            raise SystemExit(f"{shot.name} has a {shot.camera.model.name} lens; run COLMAP's image_undistorter first")
        picture = Image.open(folder / "images" / shot.name).convert("RGB")
        picture.thumbnail((size, size))
        shrunk = np.diag([picture.width / shot.camera.width, picture.height / shot.camera.height, 1])
        pose = np.vstack([shot.cam_from_world().matrix(), [0, 0, 0, 1]])
        arrays = np.asarray(picture) / 255, pose, shrunk @ shot.camera.calibration_matrix()
        views.append(View(*(torch.tensor(array).float()[None] for array in arrays)))
    points = torch.tensor(np.array([[*point.xyz, *point.color / 255] for point in model.points3D.values()])).float()
    return views, points[:, :3], points[:, 3:]


def photograph_torus(size, distance=3.0, focal=2.6):
    """Views of a striped torus, and grey points near it, as a sparse reconstruction would give."""
    vertices, tri = shapes.torus(160, 64, thickness=0.35)
    x, y, z = vertices.unbind(1)
    around, through = torch.atan2(y, x), torch.atan2(z, vertices[:, :2].norm(dim=1) - 0.65)
    hue = 0.55 + 0.4 * (around[:, None] + torch.tensor([0, 2.1, 4.2])).cos()
    colors = hue * (0.35 + 0.65 * (6 * (7 * around + 2 * through).sin()).sigmoid())[:, None]
    lens, views = torch.tensor([[[focal * size / 2, 0, size / 2], [0, focal * size / 2, size / 2], [0, 0, 1]]]), []
    for turn, height in torch.rand(96, 2):
        pose = shapes.look_at_origin(7 * turn[None], math.asin(2 * height - 1), distance)
        pos = shapes.transform(vertices, shapes.perspective(focal, 1.0, 1.0, 5.0) @ pose)
        picture = mesh.render(pos, tri, (2 * size, 2 * size), colors=colors).flip(1)
        picture = F.avg_pool2d(picture.movedim(-1, 1), 2).movedim(1, -1).contiguous()
        views.append(View(picture, torch.tensor([1.0, -1, -1, 1])[:, None] * pose, lens))
    points = vertices[torch.randperm(len(vertices))[:1500]] + 0.03 * torch.randn(1500, 3)
    return views, points, torch.full_like(points, 0.5)


class Trainer:
    def __init__(self, points, colors, extent, steps):
        """`extent` is the size of the scene, which scales how far the means move."""
        spacing, count = splat.neighbour_distances(points).clamp(min=1e-12).sqrt(), len(points)
        first, further = (colors[:, None] - 0.5) / 0.2820948, points.new_zeros(count, (DEGREE + 1) ** 2 - 1, 3)
        start = (
            points,
            torch.randn(count, 4).to(points),
            spacing.log()[:, None].repeat(1, 3),
            0 * spacing,
            first,
            further,
        )
        groups = [
            {"params": [value.clone().requires_grad_()], "lr": RATES[name]}
            for name, value in zip(RATES, start, strict=True)
        ]
        groups[0]["lr"] *= extent
        self.extent, self.optimiser = extent, self.make_optimiser(groups, 0.03 ** (1 / steps))
        self.gather()

    def make_optimiser(self, groups, decay):
        return splat.Adam(groups, decay=decay)

    def gather(self):
        self.gaussians = splat.RawGaussians(*(group["params"][0] for group in self.optimiser.param_groups))
        self.statistics = torch.zeros_like(self.gaussians.means, requires_grad=True)

    def step(self, view):
        frame = splat.render_raw(self.gaussians, *view.camera(), sh_degree=DEGREE, statistics=self.statistics)
        image.photometric_loss(frame.images, view.picture).backward()
        self.optimiser.step()
        self.optimiser.zero_grad()

    @torch.no_grad()
    def densify(self, least_pull):
        """Gaussians that the pictures pull at are doubled, and shrunk too if they are large. Faint ones go."""
        pulls, sightings, _ = self.statistics.grad.unbind(1)
        old, is_kept = self.gaussians, self.gaussians.logits.sigmoid() > 0.005
        grows = is_kept & (pulls > least_pull * sightings)
        rows = torch.cat([is_kept.nonzero()[:, 0], grows.nonzero()[:, 0]])
        new = splat.RawGaussians(*(value[rows] for value in old))

        splits = (grows & (old.log_scales.amax(1) > math.log(0.01 * self.extent)))[rows]
        offsets = new.log_scales[splits].exp() * torch.randn(int(splits.sum()), 3).to(old.means)
        w, axis = F.normalize(new.quats[splits]).split([1, 3], 1)
        new.means[splits] += offsets + 2 * axis.cross(axis.cross(offsets, 1) + w * offsets, 1)
        new.log_scales[splits] -= math.log(1.6)

        for group, value in zip(self.optimiser.param_groups, new, strict=True):
            state = self.optimiser.state.pop(group["params"][0])
            for name in "exp_avg", "exp_avg_sq":
                state[name] = state[name][rows]
            group["params"], self.optimiser.state[value] = [value.requires_grad_()], state
        self.gather()

    @torch.no_grad()
    def psnr(self, view):
        drawn = splat.render_raw(self.gaussians, *view.camera(), sh_degree=DEGREE).images
        return -10 * F.mse_loss(drawn.clamp(0, 1), view.picture).log10().item()


def main(make_trainer=Trainer):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scene", type=Path, nargs="?")
    parser.add_argument("-o", "--output", type=Path, default=Path("out/splat.ply"))
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--size", type=int, help="pixels a side: 128 for the torus, and at most 1600 for a scene")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    views, *cloud = read_colmap(args.scene, args.size or 1600) if args.scene else photograph_torus(args.size or 128)
    views = [View(*(value.to(args.device) for value in view)) for view in views]
    held_out, seen = views[::8], [view for number, view in enumerate(views) if number % 8]
    eyes = torch.cat([view.pose for view in views]).inverse()[:, :3, 3]
    extent = (eyes - eyes.mean(0)).norm(dim=1).max().item()
    trainer = make_trainer(*(value.to(args.device) for value in cloud), extent, args.steps)
    order = torch.cat([torch.randperm(len(seen)) for _ in range(args.steps // len(seen) + 1)]).tolist()
    for step in trange(1, args.steps + 1, desc="fitting", mininterval=1):
        trainer.step(seen[order[step]])
        if step % 100 == 0 and step <= 0.6 * args.steps:
            trainer.densify(2e-4 if args.scene else 8e-4)

    psnr = np.mean([trainer.psnr(view) for view in held_out])
    print(f"{len(trainer.gaussians.means)} Gaussians, PSNR on unseen views: {psnr:.2f} dB")
    args.output.parent.mkdir(parents=True, exist_ok=True)
    splat.write_ply(args.output, trainer.gaussians.activated())
    print(f"wrote {args.output}")


if __name__ == "__main__":
    main()
