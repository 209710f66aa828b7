"""SAM-3D-Objects: generation with random weights, and its layout optimisation where pytorch3d's Python layer is."""

import os

import torch
from driving import ON_GPU, save_rows, spot, stage, start, views_around
from structured_latents import generate

from any3d.dropin.pytorch3d_parts import has_python_layer

args = start()
os.environ["LIDRA_SKIP_INIT"] = "1"
from sam3d_objects.model.backbone.tdfy_dit import models
from sam3d_objects.model.backbone.tdfy_dit.models.structured_latent_vae.decoder_mesh import SLatMeshDecoder
from sam3d_objects.model.backbone.tdfy_dit.modules import sparse
from sam3d_objects.model.backbone.tdfy_dit.renderers.gaussian_render import GaussianRenderer

surface, discs = spot(args.data)
_, gaussians = generate(
    sparse, models.SLatFlowModel, models.SLatGaussianDecoder, SLatMeshDecoder, discs.means, args.out
)
intrinsics = torch.tensor([[1.4, 0, 0.5], [0, 1.4, 0.5], [0, 0, 1]]).cuda()

with stage("Gaussian renderer, with both back ends"), torch.no_grad():
    pictures = []
    for backend in ("gsplat", "inria"):
        options = {"resolution": 256, "near": 0.8, "far": 4, "bg_color": (0, 0, 0), "backend": backend}
        renderer = GaussianRenderer(options)
        pictures.append(
            torch.stack([renderer.render(gaussians, view, intrinsics)["color"] for view in views_around(3)])
        )
save_rows(args.out / "pictures.png", *(each.permute(0, 2, 3, 1) for each in pictures))
assert torch.corrcoef(torch.stack(pictures).flatten(1))[0, 1] > 0.9

if has_python_layer():
    from pytorch3d.renderer import TexturesVertex
    from pytorch3d.structures import Meshes
    from sam3d_objects.pipeline import layout_post_optimization_utils as layout

    vertices, faces = torch.tensor(surface.vertices).float().cuda(), torch.tensor(surface.faces).cuda()

    def placed(*position):
        moved = vertices + torch.tensor(position).cuda()
        return Meshes([moved], [faces], TexturesVertex(torch.ones_like(moved)[None]))

    def overlap(mesh):
        covered = renderer(mesh)[0, ..., 3] > 0.5
        return ((covered & wanted).sum() / (covered | wanted).sum()).item()

    with stage("layout optimisation"):
        _, renderer = layout.get_mask_renderer(torch.ones(8, 8).cuda(), 518 if ON_GPU else 96, intrinsics, "cuda")
        wanted, mesh = renderer(placed(0.0, 0.0, 2.0))[0, ..., 3] > 0.5, placed(0.06, -0.05, 2.0)
        centre = mesh.verts_packed().mean(0)
        pose = layout.run_render_compare(mesh, centre, renderer, wanted.float()[None, None], "cuda")[:3]
        before, after = overlap(mesh), overlap(layout.apply_transform(mesh, centre, *pose))
    print(f"== the silhouettes' overlap rose from {before:.2f} to {after:.2f}")
    assert before < 0.8 and after > 0.9
