"""The stand-in, the extension, and the choice between them. beside_originals/ compares them with pytorch3d itself."""

import itertools
import math
import os
import subprocess
import sys

import pytest
import torch
from pytorch3d import _C
from pytorch3d import transforms as t
from pytorch3d.renderer import look_at_view_transform
from torch.testing import assert_close

from any3d import geometry
from any3d.geometry.twins import knn_points
from any3d.soft.twins import random_faces

ORDERS = ["".join(axes) for axes in itertools.product("XYZ", repeat=3) if axes[1] not in axes[::2]]


def spins():
    """Up to a half turn, with none and nearly none among them."""
    angles = torch.tensor([0, 1e-7, 1e-3, 0.09, 0.11, 1, 2, math.pi - 1e-6]).double()
    return torch.nn.functional.normalize(torch.randn(8, 3).double()) * angles[:, None]


def generators(spin):
    return torch.linalg.cross(spin[:, None].expand(-1, 3, 3), torch.eye(3).double()[None]).mT


def test_every_form_of_a_rotation_agrees_with_the_matrix_exponential():
    spin, points = spins(), torch.randn(8, 3).double()
    matrix, quaternion = torch.matrix_exp(generators(spin)), t.axis_angle_to_quaternion(spin)
    assert_close(t.quaternion_to_matrix(3 * quaternion), matrix)
    assert_close(t.matrix_to_quaternion(matrix), quaternion)
    assert_close(t.so3_log_map(matrix), spin)
    assert_close(t.rotation_6d_to_matrix(2 * t.matrix_to_rotation_6d(matrix)), matrix)
    assert_close(t.quaternion_apply(quaternion, points), (matrix @ points[..., None])[..., 0])
    assert_close(
        t.quaternion_to_matrix(t.quaternion_multiply(quaternion, t.quaternion_invert(quaternion[5]))),
        matrix @ matrix[5].T,
    )
    assert_close(t.so3_rotation_angle(matrix)[3:7], spin.norm(dim=1)[3:7])


def test_rigid_motions_agree_with_the_matrix_exponential():
    twist, generator = torch.cat([torch.randn(8, 3), spins()], 1).requires_grad_(), torch.zeros(8, 4, 4).double()
    generator[:, :3] = torch.cat([generators(twist[:, 3:]), twist[:, :3, None]], 2)
    assert_close(t.se3_exp_map(twist), torch.matrix_exp(generator).mT)
    assert_close(t.se3_log_map(t.se3_exp_map(twist)), twist)
    assert torch.autograd.gradcheck(t.se3_exp_map, twist)


@pytest.mark.parametrize("order", ORDERS)
def test_euler_angles(order):
    angles = 0.1 + torch.rand(5, 3).double()
    steps = [
        torch.matrix_exp(generators(torch.eye(3)["XYZ".index(axis)] * angles[:, [i]])) for i, axis in enumerate(order)
    ]
    assert_close(t.euler_angles_to_matrix(angles, order), steps[0] @ steps[1] @ steps[2])
    assert_close(t.matrix_to_euler_angles(steps[0] @ steps[1] @ steps[2], order), angles)


def test_transforms_act_on_rows_in_the_order_written():
    chain, point = t.Transform3d().scale(2, 3, 4).rotate_axis_angle(90, "Z").translate(0, 0, 1), torch.ones(1, 3)
    assert_close(chain.transform_points(point), torch.tensor([[-3.0, 2, 5]]))
    assert_close(chain.compose(chain.inverse()).get_matrix(), torch.eye(4)[None])
    assert_close(chain.transform_normals(point), torch.tensor([[-1 / 3, 1 / 2, 1 / 4]]))
    assert chain.translate(torch.zeros(5, 3)).transform_points(point).shape == (5, 1, 3)
    with pytest.raises(ValueError, match="equal or 1, got 2 and 3"):
        t.Scale(torch.ones(2)).translate(torch.ones(3, 3))


def test_look_at_view_transform():
    rotation, translation = look_at_view_transform(eye=[[0, 0, -1]], at=[[0, 0, 0]], up=[[0, -1, 0]])
    assert_close([rotation[0], translation[0]], [torch.diag(torch.tensor([-1.0, -1, 1])), torch.tensor([0.0, 0, 1])])
    rotation, translation = look_at_view_transform(2, 30, 90)
    assert_close(torch.tensor([[3**0.5, 1, 0]]) @ rotation[0] + translation, torch.zeros(1, 3))


def test_an_absent_name_can_be_imported_and_says_what_to_do():
    from pytorch3d.structures import Meshes

    assert not isinstance(1, Meshes)
    with pytest.raises(ImportError, match="any3d install pytorch3d"):
        Meshes([], [])
    with pytest.raises(AttributeError, match=r"no pytorch3d\._C\.PulsarRenderer"):
        _C.PulsarRenderer()


def test_the_extensions_backward_functions_give_autograds_gradients(device):
    corners, colors = (each.to(device).requires_grad_() for each in (random_faces(12), torch.rand(12, 3, 2)))
    first, count, partners = (torch.tensor(each, device=device) for each in ([0, 5], [5, 7], [-1] * 12))
    ids, *rest = _C.rasterize_meshes(corners, first, count, partners, (6, 7), 0.01, 3, 0, 0, True, True, False)
    grads = [torch.randn_like(each) for each in rest]
    assert_close(
        _C.rasterize_meshes_backward(corners, ids, *grads, True, True), torch.autograd.grad(rest, corners, grads)[0]
    )

    alphas = _C.sigmoid_alpha_blend(rest[2], ids, 0.02)
    grad = torch.randn_like(alphas)
    assert_close(
        _C.sigmoid_alpha_blend_backward(grad, alphas, rest[2], ids, 0.02), torch.autograd.grad(alphas, rest[2], grad)[0]
    )

    arguments = ids.view(-1), rest[1].view(-1, 3), colors
    mixed = _C.interp_face_attrs_forward(*arguments)
    grad = torch.randn_like(mixed)
    assert_close(mixed, geometry.twins.interpolate_faces(colors, *arguments[:2]))
    assert_close(_C.interp_face_attrs_backward(*arguments, grad), torch.autograd.grad(mixed, arguments[1:], grad))


def test_the_extensions_nearest_points_are_padded_with_zeros(device):
    p1, p2 = (torch.randn(1, 4, 3, device=device, requires_grad=True) for _ in range(2))
    lengths, grad = torch.tensor([[3], [2]], device=device), torch.randn(1, 4, 3, device=device)
    with torch.no_grad():
        nearest, distances = _C.knn_points_idx(p1, p2, *lengths, 2, 3, -1)
        got = _C.knn_points_backward(p1, p2, *lengths, nearest, 2, grad)
    want = [torch.nn.functional.pad(each, (0, 1, 0, 1)) for each in knn_points(p1[:, :3], p2[:, :2], 2)]
    assert_close([distances, nearest, *got], [*want, *torch.autograd.grad(want[0], (p1, p2), grad)])


def test_the_extensions_areas_and_padding():
    vertices, faces = torch.tensor([[0.0, 0, 0], [2, 0, 0], [0, 3, 0]]), torch.tensor([[0, 1, 2]])
    assert [each.tolist() for each in _C.face_areas_normals_forward(vertices, faces)] == [[3], [[0, 0, 1]]]
    assert _C.face_areas_normals_backward(torch.ones(1), torch.zeros(1, 3), vertices, faces)[1].tolist() == [1.5, 0, 0]
    packed, firsts = torch.tensor([[1.0], [2], [3]]), torch.tensor([0, 1, 1])
    padded = _C.packed_to_padded(packed, firsts, 2)
    assert padded[..., 0].tolist() == [[1, 0], [0, 0], [2, 3]] and torch.equal(
        _C.padded_to_packed(padded, firsts, 3), packed
    )


WORKING = """
import torch
depths = torch.tensor([2.0] * 64 + [-1.0] * 64).repeat(1, 128, 1)[..., None]
rasterize_meshes = lambda *arguments, **options: (None, depths)
"""


@pytest.mark.parametrize(
    ("extension", "is_ours"),
    [(None, True), (WORKING, False), ("raise RuntimeError('Not compiled with GPU support')", True)],
    ids=["none", "working", "broken"],
)
def test_an_installed_python_layer_is_used_and_its_extension_only_if_it_works(extension, is_ours, tmp_path):
    files = {"__init__.py": "", "structures.py": "Meshes = lambda vertices, faces: vertices", "_C.py": extension}
    files["renderer/mesh.py"] = "from pytorch3d._C import rasterize_meshes"
    (tmp_path / "pytorch3d/renderer").mkdir(parents=True)
    for name, text in files.items():
        if text is not None:
            (tmp_path / "pytorch3d" / name).write_text(text)
    script = "from pytorch3d import _C, structures; print(structures.__file__, _C.__file__)"
    environment = os.environ | {"ANY3D_CACHE": str(tmp_path / "cache")}
    output = subprocess.check_output(
        [sys.executable, "-m", "any3d", "run", "-c", script], cwd=tmp_path, env=environment, text=True
    )
    assert ["dropin" in path for path in output.split()] == [False, is_ours]
