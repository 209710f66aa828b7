"""TRELLIS: generation with random weights, and Spot through both renderers, hole filling and texture baking."""

import numpy as np
import torch
import trimesh
from driving import ON_GPU, draw_textured, psnr, save_rows, spot, stage, start, views_around
from structured_latents import generate

SIZE, FOCAL = 512 if ON_GPU else 256, 1.4


def as_gaussians(discs):
    gaussians = Gaussian(aabb=[-0.5, -0.5, -0.5, 1, 1, 1])
    gaussians.from_xyz(discs.means)
    gaussians.from_features((discs.colors[:, None] - 0.5) / 0.28209479)
    gaussians.from_scaling(discs.scales)
    gaussians.from_rotation(discs.quats)
    gaussians.from_opacity(torch.full_like(discs.means[:, :1], 0.95))
    return gaussians


def with_faults(surface):
    """With a hole to fill, and a hidden ball to remove."""
    holed = trimesh.Trimesh(surface.vertices, surface.faces[(surface.faces != 100).all(1)])
    faulty = holed + trimesh.creation.icosphere(radius=0.05)
    return MeshExtractResult(torch.tensor(faulty.vertices).float().cuda(), torch.tensor(faulty.faces).cuda())


def frames(sample, views, key):
    intrinsics = torch.tensor([[FOCAL, 0, 0.5], [0, FOCAL, 0.5], [0, 0, 1]]).cuda()
    rendered = render_utils.render_frames(sample, views, [intrinsics] * len(views), {"resolution": SIZE}, verbose=False)
    return torch.tensor(np.stack(rendered[key]) / 255).float().cuda()


args = start()
from trellis import models
from trellis.modules import sparse
from trellis.representations import Gaussian, MeshExtractResult
from trellis.utils import postprocessing_utils, render_utils

surface, discs = spot(args.data)
results, generated = generate(
    sparse, models.SLatFlowModel, models.SLatGaussianDecoder, models.SLatMeshDecoder, discs.means, args.out
)
gaussians, mesh, views = as_gaussians(discs), with_faults(surface), views_around(4)

with stage("both renderers"):
    results["generated picture"] = frames(generated, views, "color")
    results["splat picture"], results["normal picture"] = (
        frames(gaussians, views, "color"),
        frames(mesh, views, "normal"),
    )

with stage("hole filling and texture baking"):
    glb = postprocessing_utils.to_glb(gaussians, mesh, 0.9, texture_size=1024 if ON_GPU else 256, verbose=False)
    glb.export(args.out / "spot.glb")
welded = trimesh.Trimesh(glb.vertices, glb.faces)
assert welded.is_watertight and welded.body_count == 1

y_up = torch.tensor([[1.0, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]]).cuda()  # undoes the turn in to_glb
results["GLB picture"], mask = draw_textured(args.out / "spot.glb", views @ y_up, SIZE, FOCAL)
save_rows(args.out / "pictures.png", *(value for name, value in results.items() if "picture" in name))
assert psnr("GLB against the splat", results["GLB picture"], results["splat picture"], mask) > 25

torch.save(results, args.out / "results.pt")
if args.against:
    originals = torch.load(args.against / "results.pt")
    errors = {name: ((results[name] - want).norm() / want.norm()).item() for name, want in originals.items()}
    print("== relative errors:", ", ".join(f"{name} {error:.1e}" for name, error in errors.items()))
    assert max(errors.values()) < 2e-2  # half precision, through 36 transformer blocks
