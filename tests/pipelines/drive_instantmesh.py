"""InstantMesh with random weights: `forward_geometry` with gradients, and `extract_mesh` with a texture."""

import sys
from types import SimpleNamespace

import torch
import torch.nn.functional as F
import trimesh
from driving import ON_GPU, noise, randomised, save_rows, stage, start

args = start()
sys.modules["src.models.encoder.dino_wrapper"] = SimpleNamespace(DinoWrapper=torch.nn.Identity)  # it downloads weights
from src.models.lrm_mesh import InstantMesh
from src.utils.camera_util import get_circular_camera_poses
from src.utils.mesh_util import save_obj_with_mtl

cameras = get_circular_camera_poses(M=4, radius=4.5, elevation=20.0).inverse()[None].cuda()
BASE, LARGE = 40, 80  # the channels of a plane in the two published models


def model_with(channels, grid_res):
    # Smooth, so that the surface has about as many faces as a real one.
    planes = F.interpolate(noise("planes", 3, channels, 3, 3), 64, mode="bicubic")[None]
    model = randomised(InstantMesh(triplane_dim=channels, grid_res=grid_res, grid_scale=2.1))
    model.init_flexicubes_geometry("cuda", fovy=30.0)
    with torch.no_grad():  # a tenth of the volume is inside
        distances = model.get_sdf_deformation_prediction(planes)[0]
        model.synthesizer.decoder.net_sdf[-1].bias -= distances.quantile(0.9)
    return model, planes


model, planes = model_with(LARGE, 64 if ON_GPU else 32)
with stage(f"forward_geometry with gradients, grid_res {model.grid_res}"):
    trained = planes.clone().requires_grad_()
    out = model.forward_geometry(trained, cameras, 256 if ON_GPU else 96)
    # The mask has a gradient only through antialiasing.
    (by_mask,) = torch.autograd.grad(out["mask"].mean(), trained, retain_graph=True)
    (out["img"].mean() + out["depth"].mean() + out["normal"].mean()).backward()
save_rows(args.out / "pictures.png", *(out[name][0].permute(0, 2, 3, 1) for name in ("img", "normal")))
assert 0.05 < out["mask"].mean() < 0.99
assert all(grad.isfinite().all() and grad.abs().sum() > 0 for grad in (by_mask, trained.grad))
del out

for channels, grid_res in [(LARGE, 96), (BASE, 128)] if ON_GPU else [(LARGE, 32)]:
    model, planes = model_with(channels, grid_res)
    with stage(f"extract_mesh with a texture, {channels} channels, grid_res {grid_res}"), torch.no_grad():
        vertices, faces, uvs, uv_faces, texture = model.extract_mesh(planes, True, 1024 if ON_GPU else 256)
    arrays = (each.cpu().numpy() for each in (vertices, uvs, faces, uv_faces, texture.permute(1, 2, 0)))
    save_obj_with_mtl(*arrays, str(args.out / "mesh.obj"))
    assert len(trimesh.load(args.out / "mesh.obj", process=False).faces) == len(faces) > 1000

    # The texture must hold, at each face's uv, the colour that the model gives at its centre.
    with torch.no_grad():
        wanted = model.synthesizer.get_texture_prediction(planes, vertices[faces].mean(1)[None])[0]
    got = F.grid_sample(texture[None], uvs[uv_faces].mean(1)[None, None] * 2 - 1, align_corners=False)[0, :, 0].T
    assert (got - wanted).abs().median() < 0.1 * wanted.std(0).mean()
