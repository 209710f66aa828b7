"""pytorch3d's own Python layer on our `_C`, beside its pure-Python references: python pytorch3d_layer.py DEVICE"""

import itertools
import sys

import torch
from pytorch3d import loss, ops, renderer, utils
from pytorch3d.ops.interp_face_attrs import interpolate_face_attributes_python
from pytorch3d.renderer.mesh.rasterize_meshes import rasterize_meshes, rasterize_meshes_python
from pytorch3d.structures import Meshes

from any3d.soft.twins import random_faces

device = sys.argv[1]
torch.manual_seed(0)


def gradient(outputs, leaf):
    torch.manual_seed(1)
    return torch.autograd.grad(sum((out.cpu() * torch.randn(out.shape)).sum() for out in outputs), leaf)[0]


for blur, correct, clip, cull in itertools.product((0, 0.02), *[(False, True)] * 3):
    vertices = random_faces(9, 0.7).view(-1, 3).requires_grad_()
    meshes = Meshes(list(vertices.split([12, 15])), [torch.arange(n).view(-1, 3) for n in (12, 15)])
    options = {"perspective_correct": correct, "clip_barycentric_coords": clip, "cull_backfaces": cull}
    got = rasterize_meshes(meshes.to(device), (6, 9), blur, 3, **options)
    got_gradient = gradient(got[1:], vertices)
    meshes = Meshes(list(vertices.split([12, 15])), meshes.faces_list())
    want = rasterize_meshes_python(meshes, (6, 9), blur, 3, **options, cull_to_frustum=False)
    torch.testing.assert_close(
        [*got, got_gradient], [*want, gradient(want[1:], vertices)], rtol=1e-3, atol=1e-3, check_device=False
    )

attributes, weights = torch.rand(9, 3, 5, device=device, requires_grad=True), got[2].detach()
mixed = [
    mix(got[0], weights, attributes) for mix in (ops.interpolate_face_attributes, interpolate_face_attributes_python)
]
torch.testing.assert_close(*([each, gradient([each], attributes)] for each in mixed))

# A torus through the near plane, shaded, and pulled towards another's silhouette.
cameras = renderer.FoVPerspectiveCameras(device=device, znear=1.0)
settings = renderer.RasterizationSettings(64, 1e-4, 8, z_clip_value=1.0)
rasterizer, torus = renderer.MeshRasterizer(cameras, settings), utils.torus(0.3, 0.8, 12, 24, device=device)
torus.textures = renderer.TexturesVertex(torch.rand_like(torus.verts_padded()))
for shader in (renderer.SoftPhongShader, renderer.HardFlatShader, renderer.SoftGouraudShader):
    image = renderer.MeshRenderer(rasterizer, shader(device, cameras))(
        torus.offset_verts(torch.tensor([0, 0, 1.1]).to(device))
    )
    assert image.isfinite().all() and image[..., :3].std() > 0.05
silhouette = renderer.MeshRenderer(rasterizer, renderer.SoftSilhouetteShader())
goal = torch.tensor([0.15, -0.1, 3], device=device)
position, wanted = torch.tensor([0, 0, 3.0], device=device, requires_grad=True), silhouette(torus.offset_verts(goal))
optimiser = torch.optim.Adam([position], 0.02)
for _ in range(60):
    optimiser.zero_grad()
    (silhouette(torus.offset_verts(position)) - wanted).square().mean().backward()
    optimiser.step()
assert (position - goal).abs().max() < 0.03, position

clouds = ops.sample_points_from_meshes(torus.offset_verts(position).extend(2), 300)
chamfer = loss.chamfer_distance(clouds[:1], clouds[1:] + 0.1)[0]
squares = (clouds[0, :, None] - clouds[1] - 0.1).square().sum(2)
torch.testing.assert_close(chamfer, squares.amin(0).mean() + squares.amin(1).mean())
assert torch.autograd.grad(chamfer, position)[0].isfinite().all()
