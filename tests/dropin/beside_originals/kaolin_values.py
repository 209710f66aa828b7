"""Saves what kaolin computes: python kaolin_values.py OUT FOLDER [CHECKOUT]. With a checkout, it is the original."""

import copy
import math
import sys
from pathlib import Path
from unittest.mock import MagicMock

import torch
from nvdiffrast.torch import RasterizeCudaContext

out, folder, *checkout = map(Path, sys.argv[1:])
if checkout:  # only its pure-Python parts
    sys.path.insert(0, str(checkout[0]))
    absent = (
        "_C physics visualize version non_commercial io.usd ops.mesh.triangle_hash ops.conversions.mise ops.gaussians"
    )
    sys.modules |= {f"kaolin.{name}": MagicMock(__all__=[], __version__="") for name in absent.split()}
    sys.modules |= {name: MagicMock() for name in ("warp", "wget", "plyfile")}

import kaolin.io.gltf
import kaolin.io.obj
import kaolin.io.off
from kaolin.render import easy_render, lighting
from kaolin.render.camera import Camera
from kaolin.render.materials import PBRMaterial

torch.manual_seed(0)
context = RasterizeCudaContext()
values, points, size = {}, torch.randn(9, 3), {"width": 56, "height": 40}
pose = {
    "eye": torch.randn(3, 3).double() * 3,
    "at": torch.tensor([0.1, 0, 0]),
    "up": torch.tensor([0.0, 1, 0]).repeat(3, 1),
}
cameras = {
    "lookat": Camera.from_args(**pose, fov=0.7, near=0.1, far=20, **size),
    "trainable": Camera.from_args(**pose, fov=0.7, requires_grad=True, **size),
    "pose": Camera.from_args(
        cam_pos=points[0] + 1, cam_dir=torch.linalg.qr(points[:3])[0], focal_x=50, focal_y=60, x0=3, y0=-2, **size
    ),
}
for name, camera in cameras.items():
    calls = "view_matrix inv_view_matrix projection_matrix view_projection_matrix cam_pos cam_up cam_forward fov"
    values |= {f"{name} {call}": getattr(camera, call)() for call in calls.split()}
    values |= {f"{name} transform": camera.transform(points), f"{name} parameters": camera.parameters()}
    values |= {f"{name} rays": list(camera)[-1].generate_rays(), f"{name} centre": (camera.cx, camera.cy, camera.fov_x)}

ATTRIBUTES = "vertices faces uvs face_uvs_idx material_assignments face_normals vertex_normals face_uvs vertex_tangents"
meshes = {
    "obj": kaolin.io.obj.import_mesh(str(folder / "ring.obj"), with_materials=True, raw_materials=False),
    "glb": kaolin.io.gltf.import_mesh(str(folder / "ring.glb")),
}
values["off"] = tuple(kaolin.io.off.import_mesh(str(folder / "ring.off")))[:2]
values["map_Kd"] = kaolin.io.obj.import_mesh(str(folder / "ring.obj"), with_materials=True).materials[0]["map_Kd"]
for name, mesh in meshes.items():  # on copies, since the original keeps what it derives and then shades otherwise
    values |= {f"{name} {attribute}": getattr(copy.copy(mesh), attribute) for attribute in ATTRIBUTES.split()}

sun = lighting.SgLightingParameters.from_sun(lighting.sg_direction_from_azimuth_elevation(0.4, 0.9), 2.0, math.pi / 3)
values["sun"] = sun.amplitude, sun.direction, sun.sharpness
images = {f"{name}_texture": torch.rand(8, 8, n) for name, n in (("diffuse", 3), ("metallic", 1), ("normals", 3))}
styles = {
    "own": None,
    "mapped": [PBRMaterial(**images, roughness_value=0.4)],
    "default": [easy_render.default_material()],
}
camera = Camera.from_args(
    eye=torch.tensor([1.0, 1.5, 2]), at=torch.zeros(3), up=torch.tensor([0.0, 1, 0]), fov=0.9, **size
)
for name, mesh in meshes.items():
    for style, materials in styles.items():
        # With 8 lights or more, the original needs its CUDA kernel.
        trained = [torch.rand(7, 3), torch.randn(7, 3), 1 + 4 * torch.rand(7), images["diffuse_texture"]]
        lights = lighting.SgLightingParameters(*(each.requires_grad_() for each in trained[:3]))
        trained[3].requires_grad_()
        passes = easy_render.render_mesh(camera, copy.copy(mesh), lights, materials, nvdiffrast_context=context)
        values |= {f"{name} {style} {easy_render.RenderPass(key).name}": image for key, image in passes.items()}
        values[f"{name} {style} gradients"] = torch.autograd.grad(
            passes["render"].mean(), trained, materialize_grads=True
        )
values["default lighting"] = easy_render.render_mesh(
    easy_render.default_camera(32), meshes["glb"], nvdiffrast_context=context
)["render"]
torch.save(values, out)
