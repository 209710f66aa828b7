"""Fit Gaussians to views of a mesh with gsplat's own strategies, and write a standard splat.ply.

any3d run examples/fit_splats.py && any3d render out/splat.ply -o out/splat.png

The views come from `any3d.mesh`. All the rest is an ordinary gsplat program.
"""

import argparse
import math
from pathlib import Path

import gsplat
import torch
import torch.nn.functional as F
from tqdm import trange

from any3d import mesh, splat
from any3d.mesh import shapes

DISTANCE, FOCAL = 3.0, 2.6
RATES = {"means": 2e-3, "quats": 5e-3, "scales": 1e-2, "opacities": 5e-2, "colors": 2e-2}


def photograph(views, size, device):
    """Pictures of a striped torus, and its points, with each picture's camera in gsplat's convention."""
    vertices, tri = (value.to(device) for value in shapes.torus(160, 64, thickness=0.35))
    x, y, z = vertices.unbind(1)
    around, through = torch.atan2(y, x), torch.atan2(z, vertices[:, :2].norm(dim=1) - 0.65)
    hue = 0.55 + 0.4 * (around[:, None] + torch.tensor([0, 2.1, 4.2], device=device)).cos()
    colors = hue * (0.35 + 0.65 * (6 * (7 * around + 2 * through).sin()).sigmoid())[:, None]

    poses = torch.cat(
        [shapes.look_at_origin(torch.rand(1) * 7, math.asin(2 * u - 1), DISTANCE) for u in torch.rand(views)]
    )
    pos = shapes.transform(vertices, (shapes.perspective(FOCAL, 1.0, 1.0, 5.0) @ poses).to(device))
    rast, _ = mesh.rasterize(pos, tri, (2 * size, 2 * size))
    pictures = mesh.antialias(mesh.interpolate(colors, rast, tri)[0], rast, pos, tri).flip(1)
    pictures = F.avg_pool2d(pictures.movedim(-1, 1), 2).movedim(1, -1)
    intrinsics = torch.tensor([[[FOCAL * size / 2, 0, size / 2], [0, FOCAL * size / 2, size / 2], [0, 0, 1]]])
    return pictures, vertices, (torch.tensor([1.0, -1, -1, 1])[:, None] * poses).to(device), intrinsics.to(device)


def first_guess(points, count):
    """Grey balls near the surface, as a sparse reconstruction would give."""
    means = points[torch.randperm(len(points))[:count]] + 0.03 * torch.randn(count, 3).to(points)
    spacing = torch.cdist(means, means).topk(4, largest=False).values[:, 1:].mean(1, keepdim=True)
    start = {"means": means, "quats": torch.randn(count, 4), "scales": spacing.log().repeat(1, 3)}
    start |= {"opacities": torch.zeros(count), "colors": torch.zeros(count, 4, 3)}
    return torch.nn.ParameterDict({name: value.to(points) for name, value in start.items()})


def activated(params):
    return params["means"], params["quats"], params["scales"].exp(), params["opacities"].sigmoid(), params["colors"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-o", "--output", type=Path, default=Path("out/splat.ply"))
    parser.add_argument("--strategy", choices=["default", "mcmc"], default="default")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--size", type=int, default=128)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    pictures, points, poses, intrinsics = photograph(96, args.size, args.device)
    held_out, params = 16, first_guess(points, 1500)
    optimizers = {name: torch.optim.Adam([params[name]], rate, eps=1e-15) for name, rate in RATES.items()}
    schedules = [torch.optim.lr_scheduler.ExponentialLR(each, 0.03 ** (1 / args.steps)) for each in optimizers.values()]
    refining = {"refine_start_iter": args.steps // 10, "refine_stop_iter": args.steps * 6 // 10}
    if args.strategy == "default":
        strategy = gsplat.DefaultStrategy(**refining, grow_grad2d=6e-4, reset_every=args.steps, prune_scale3d=1.0)
    else:
        strategy = gsplat.MCMCStrategy(**refining, refine_every=25, cap_max=5000, noise_lr=1e4)
    strategy.check_sanity(params, optimizers)
    state = strategy.initialize_state()

    def render(views):
        cameras = poses[views], intrinsics.expand(len(poses[views]), 3, 3), args.size, args.size
        return gsplat.rasterization(*activated(params), *cameras, sh_degree=1, packed=False)

    for step in trange(args.steps, desc="fitting", mininterval=1):
        view = held_out + step % (len(poses) - held_out)
        image, _, meta = render(slice(view, view + 1))
        strategy.step_pre_backward(params, optimizers, state, step, meta)
        F.l1_loss(image[0], pictures[view]).backward()
        for optimizer, schedule in zip(optimizers.values(), schedules, strict=True):
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        extra = {"lr": optimizers["means"].param_groups[0]["lr"]} if args.strategy == "mcmc" else {}
        strategy.step_post_backward(params, optimizers, state, step, meta, **extra)

    error = F.mse_loss(render(slice(held_out))[0].clamp(0, 1), pictures[:held_out])
    print(f"{len(params['means'])} Gaussians, PSNR on unseen views: {-10 * error.log10().item():.2f} dB")
    args.output.parent.mkdir(parents=True, exist_ok=True)
    splat.write_ply(args.output, splat.Gaussians(*activated(params)))
    print(f"wrote {args.output}")


if __name__ == "__main__":
    main()
