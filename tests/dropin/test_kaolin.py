import copy
import math

import kaolin as kal
import numpy as np
import pytest
import torch
import torch.nn.functional as F
import trimesh
from kaolin.render.camera import Camera
from kaolin.render.easy_render import RenderPass, render_mesh
from kaolin.render.lighting import SgLightingParameters
from kaolin.render.materials import PBRMaterial
from kaolin.utils.testing import check_tensor
from PIL import Image

RED, BLUE = [255, 0, 0], [0, 0, 255]
SQUARE = """\
mtllib paint.mtl
v -1 -1 0
v 1 -1 0
v 1 1 0
v -1 1 0 # a comment
vt 0 0
vt 1 0
vt 1 1
vt 0 1
usemtl paint
f 1/1 2/2 3/3
f -4/-4 -2/-2 -1/-1
"""


@pytest.fixture
def square(tmp_path):
    """Red above and blue below."""
    Image.fromarray(np.array([RED] * 8 + [BLUE] * 8, np.uint8)[:, None].repeat(8, 1)).save(tmp_path / "my paint.png")
    (tmp_path / "paint.mtl").write_text("newmtl paint\nKd 0.5 0.5 0.5\nmap_Kd -bm 1 maps\\My Paint.PNG\n")
    (tmp_path / "square.obj").write_text(SQUARE)
    return tmp_path / "square.obj"


def camera_at(*eye, **more):
    return Camera.from_args(
        eye=torch.tensor(eye), at=(0, 0, 0), up=(0, 1, 0), fov=math.pi / 2, width=24, height=16, **more
    )


def test_check_tensor():
    tensor = torch.zeros(2, 3)
    assert check_tensor(tensor, (None, 3), torch.float32, "cpu")
    for wrong, kind in (
        ({"shape": (2,)}, ValueError),
        ({"shape": (3, None)}, ValueError),
        ({"dtype": torch.int32}, TypeError),
        ({"device": "meta"}, TypeError),
    ):
        assert not check_tensor(tensor, **wrong, throw=False)
        with pytest.raises(kind):
            check_tensor(tensor, **wrong)


def test_a_camera_projects_like_opengl():
    camera = camera_at(0, 0, 5, near=1, far=9)
    ndc = camera.transform(torch.tensor([[1.5, 1, 4], [0, -9, -4]]))
    torch.testing.assert_close(ndc, torch.tensor([[1.0, 1, -1], [0, -1, 1]]))
    origins, directions = camera.generate_rays()
    torch.testing.assert_close(camera.transform(origins + 3 * directions)[0, :2], torch.tensor([-23 / 24, 15 / 16]))


def test_a_batch_of_cameras_as_embodiedgen_uses_it():
    eyes = np.random.default_rng(0).normal(size=(3, 3))
    cameras = camera_at(*eyes.tolist(), device="cpu")
    view, projection = cameras.view_matrix(), cameras.intrinsics.projection_matrix()
    assert view.dtype == projection.dtype == torch.float32 and view.shape == projection.shape == (3, 4, 4)
    view.zero_(), projection.zero_()
    assert cameras.view_projection_matrix().det().abs().min() > 0
    assert [len(each) for each in cameras] == [1, 1, 1]
    torch.testing.assert_close(Camera.cat(list(copy.deepcopy(cameras))).cam_pos()[..., 0], torch.tensor(eyes).float())


def test_resizing_a_camera_keeps_its_field_of_view_and_spares_the_batch():
    cameras = camera_at([0, 0, 1], [1, 0, 0])
    camera = cameras[0]
    camera.height = 64
    assert (camera.height, cameras.height) == (64, 16)
    torch.testing.assert_close(camera.projection_matrix(), cameras.projection_matrix()[:1])


def test_a_trained_camera_stays_rigid():
    camera, goal, points = camera_at(0.3, 0.2, 4, requires_grad=True), camera_at(0, 0, 3), torch.rand(20, 3)
    optimiser = torch.optim.Adam([camera.extrinsics.parameters()], 0.03)
    for _ in range(200):
        optimiser.zero_grad()
        (camera.extrinsics.transform(points) - goal.extrinsics.transform(points)).square().mean().backward()
        optimiser.step()
    torch.testing.assert_close(camera.view_matrix(), goal.view_matrix(), rtol=0, atol=0.02)
    torch.testing.assert_close(camera.R @ camera.R.mT, torch.eye(3)[None])


def test_normals_and_tangents_are_derived_and_follow_the_vertices(square):
    mesh = kal.io.obj.import_mesh(square, with_materials=True)
    assert mesh.vertex_normals.tolist() == [[0, 0, 1]] * 4 and mesh.vertex_tangents.tolist() == [[1, 0, 0]] * 4
    corners = kal.ops.mesh.index_vertices_by_faces(mesh.vertices[None], mesh.faces)
    assert kal.ops.mesh.face_normals(corners).tolist() == [[[0, 0, 4]] * 2]
    mesh.vertices = mesh.vertices.roll(1, 1)
    assert mesh.vertex_normals.tolist() == [[1, 0, 0]] * 4 and mesh.vertex_colors is None
    assert (mesh.double().vertices.dtype, mesh.double().faces.dtype) == (torch.float64, torch.int64)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_obj_file_with_its_material(encoding, square):
    square.write_bytes(SQUARE.replace("\n", "\r\n").encode(encoding))
    mesh = kal.io.obj.import_mesh(str(square), with_materials=True)
    assert mesh.faces.tolist() == mesh.face_uvs_idx.tolist() == [[0, 1, 2], [0, 2, 3]]
    assert mesh.uvs[3].tolist() == [0, 0] and mesh.material_assignments.tolist() == [0, 0]
    assert mesh.materials[0]["map_Kd"][0, 0].tolist() == RED
    assert kal.io.obj.import_mesh(square).materials is None


def test_polygons_are_triangulated_on_request(tmp_path):
    (tmp_path / "a.obj").write_text("v 0 0 0\n" * 5 + "f 1 2 3 4\nf 1 2 5\n")
    (tmp_path / "a.off").write_text("OFF5 2 0\n" + "0 0 0\n" * 5 + "\n4 0 1 2 3 9 8 7\n3 0 1 4 1 2 3 # last\n")
    for kind in ("obj", "off"):
        with pytest.raises(ValueError, match="triangulate=True"):
            getattr(kal.io, kind).import_mesh(tmp_path / f"a.{kind}")
        assert getattr(kal.io, kind).import_mesh(tmp_path / f"a.{kind}", triangulate=True).faces.tolist() == [
            [0, 1, 2],
            [0, 2, 3],
            [0, 1, 4],
        ]
    _, _, colors = kal.io.off.import_mesh(tmp_path / "a.off", with_face_colors=True, triangulate=True)
    assert colors.tolist() == [[9, 8, 7], [9, 8, 7], [1, 2, 3]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.obj", "v 0 0 0\nf 1 1 2", "not among its 1"),
        ("a.obj", "v 0 0", "'v 0 0' is not a valid line"),
        ("a.obj", "v 0,5 0 0", "decimal points"),
        ("a.off", "OFF\n3 1 0\n0 0 0\n", "promises 3 vertices"),
        ("a.gltf", "{", "cannot read .* as glTF"),
    ],
)
def test_a_damaged_file_is_named(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        getattr(kal.io, name[2:]).import_mesh(tmp_path / name)


def test_a_missing_texture_is_an_error_unless_a_handler_lets_it_pass(square):
    (square.parent / "my paint.png").unlink()
    with pytest.raises(ValueError, match=r"My Paint\.PNG"):
        kal.io.obj.import_mesh(square, with_materials=True)
    with pytest.warns(UserWarning, match="no such file"):
        mesh = kal.io.obj.import_mesh(square, with_materials=True, error_handler=kal.io.obj.skip_error_handler)
    assert mesh.materials[0].keys() == {"material_name", "Kd"}


@pytest.mark.parametrize("kind", ["obj", "glb"])
@pytest.mark.parametrize("side", [1, -1])
def test_a_texture_is_drawn_upright_and_lit_from_either_side(kind, side, square, fast_device):
    mesh = kal.io.obj.import_mesh(square, with_materials=True, raw_materials=False)
    if kind == "glb":
        material = trimesh.visual.material.PBRMaterial(
            baseColorTexture=Image.open(square.parent / "my paint.png"), metallicFactor=0
        )
        visual = trimesh.visual.TextureVisuals(mesh.vertices[:, :2].numpy() / 2 + 0.5, material)
        scene = trimesh.Scene()
        scene.add_geometry(
            trimesh.Trimesh(mesh.vertices / 2, mesh.faces, visual=visual), transform=np.diag([2.0, 2, 2, 1])
        )
        scene.export(square.with_suffix(".glb"))
        mesh = kal.io.gltf.import_mesh(square.with_suffix(".glb"))
    lights = SgLightingParameters(direction=(0, 0, side)).to(fast_device)
    passes = render_mesh(camera_at(0, 0, 2 * side, device=fast_device), copy.deepcopy(mesh).to(fast_device), lights)
    assert (passes["face_idx"] >= 0).sum() == 64 and passes[RenderPass.normals][0, 8, 12].tolist() == [0, 0, side]
    torch.testing.assert_close(passes[RenderPass.albedo][0, [5, 10], 12].cpu(), torch.tensor([RED, BLUE]) / 255)
    assert passes[RenderPass.render][0, 5, 12, 0] > 0.5 and not passes[RenderPass.render][0, 0].any()


def test_even_light_from_1024_lobes_gives_the_albedo_back(square, fast_device):
    """With radiance 1 from everywhere, but for the 2 x 1.17 / 2.133 that the cosine's lobe integrates to."""
    directions = torch.randn(512, 3)
    lights = SgLightingParameters(1 / 1024, torch.cat([directions, -directions]), 1e-3).to(fast_device)
    mesh, albedo = kal.io.obj.import_mesh(square).to(fast_device), torch.tensor([0.2, 0.5, 0.8])
    diffuse = render_mesh(camera_at(0, 0, 2, device=fast_device), mesh, lights, [PBRMaterial(albedo)])["diffuse"]
    torch.testing.assert_close(diffuse[0, 8, 12].cpu(), albedo * 2.34 / 2.133 * -math.expm1(-4.266), rtol=2e-3, atol=0)


def test_gradients_reach_the_vertices_the_material_the_lights_and_the_camera(square, fast_device):
    mesh, camera = kal.io.obj.import_mesh(square, with_materials=True), camera_at(0.5, 0.4, 2)
    camera.requires_grad_(True)
    leaves = [
        mesh.vertices,
        torch.rand(8, 8, 3),
        torch.tensor(0.4),
        F.normalize(torch.rand(8, 8, 3), dim=2),
        torch.rand(9, 3),
    ]
    _, color, roughness, bumps, directions = (leaf.requires_grad_() for leaf in leaves)
    mesh.materials = [PBRMaterial(None, roughness, 0.3, diffuse_texture=color, normals_texture=bumps)]
    scene = (each.to(fast_device) for each in (camera, mesh, SgLightingParameters(direction=directions)))
    grads = torch.autograd.grad(render_mesh(*scene)["render"].sum(), [*leaves, *camera.parameters()])
    assert all(grad.isfinite().all() and grad.any() for grad in grads)


def test_a_mesh_out_of_sight_is_black_and_one_without_materials_is_not(square):
    mesh = kal.io.obj.import_mesh(square)
    assert render_mesh(camera_at(0, 0, 2), mesh)["render"].any()
    assert not render_mesh(camera_at(0, 0, 2, far=1), mesh)["render"].any()


def test_what_is_lacking_says_so(square):
    with pytest.raises(AttributeError, match=r"only part of kaolin, and has no kaolin\.ops\.spc"):
        kal.ops.spc  # noqa: B018
    with pytest.raises(NotImplementedError, match="widgets"):
        kal.visualize.IpyTurntableVisualizer()
    with pytest.raises(ValueError, match="for a pinhole one of"):
        Camera.from_args(view_matrix=torch.eye(4), fov=1, focal_x=1, width=8, height=8)
    with pytest.raises(TypeError, match="raw_materials=False"):
        render_mesh(camera_at(0, 0, 2), kal.io.obj.import_mesh(square, with_materials=True))


def test_cameras_and_a_whole_render_compile():
    def view(eye):
        camera = Camera.from_args(eye=eye, at=eye * 0, up=torch.tensor([0, 1.0, 0]), fov=0.8, width=16, height=16)
        camera.focal_x = camera.focal_x * 2
        mesh = kal.rep.SurfaceMesh(vertices=torch.eye(3) - 0.3, faces=torch.tensor([[0, 1, 2]]))
        return camera.view_projection_matrix(), render_mesh(camera, mesh)[RenderPass.render.name]

    eye = torch.tensor([1.0, 2, 3])
    assert view(eye)[1].any()
    torch.testing.assert_close(torch.compile(view, backend="aot_eager")(eye), view(eye))


def test_an_orthographic_camera_draws_what_its_rays_meet():
    pose = {"eye": [1.0, 2, 4], "at": [0.0, 0, 0], "up": [0.0, 1, 0]}
    camera = Camera.from_args(**pose, width=4, height=2, near=1, far=9, fov_distance=3.0)
    origins, directions = camera.generate_rays()
    x, y = torch.meshgrid(torch.tensor([-0.75, -0.25, 0.25, 0.75]), torch.tensor([0.5, -0.5]), indexing="xy")
    for depth, z in (1, -1), (9, 1):
        want = torch.stack([x, y, torch.full_like(x, z)], -1).view(-1, 3)
        torch.testing.assert_close(camera.transform(origins + depth * directions), want)
    assert camera.lens_type == "ortho" and Camera.from_args(**pose, width=4, height=2).fov_distance == 1


@pytest.mark.parametrize("backend", ["matrix_se3", "matrix_6dof_rotation"])
def test_a_camera_moves_and_turns_about_its_own_axes_with_the_chosen_parameters(backend):
    pose = {"eye": [4.0, 0, 0], "at": [0.0, 0, 0], "up": [0.0, 1, 0]}
    camera = Camera.from_args(**pose, width=4, height=2, fov=1.0, backend=backend)
    camera.move_right(2), camera.rotate(yaw=torch.pi / 2)
    camera.requires_grad_()
    torch.testing.assert_close(camera.cam_pos().flatten(), torch.tensor([4.0, 0, -2]))
    torch.testing.assert_close(camera.cam_right().flatten(), torch.tensor([-1.0, 0, 0]))
    assert camera.backend_name == backend


def test_a_handler_decides_what_becomes_of_mixed_faces(tmp_path):
    (tmp_path / "a.mtl").write_text("newmtl a\nnewmtl b\n")
    text = "mtllib a.mtl\nv 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nv 2 0 0\nvt 0 0\n"
    (path := tmp_path / "a.obj").write_text(text + "usemtl b\nf 1/1 2/1 3/1 4/1\nusemtl a\nf 2 5 3\n")
    utils, read = kal.io.utils, kal.io.obj.import_mesh
    mesh = read(path, with_materials=True, heterogeneous_mesh_handler=utils.mesh_handler_naive_triangulate)
    assert mesh.faces.tolist() == [[0, 1, 2], [0, 2, 3], [1, 4, 2]] and mesh.material_assignments.tolist() == [1, 1, 0]
    assert mesh.face_uvs_idx[:, 0].tolist() == [0, 0, -1]
    with pytest.warns(UserWarning, match="skipped"):
        assert read(path, heterogeneous_mesh_handler=utils.heterogeneous_mesh_handler_skip) is None
    with pytest.raises(utils.NonHomogeneousMeshError):
        read(path)
