"""`pytorch3d._C`, translated to `any3d.geometry`. pytorch3d's own autograd functions call these."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d import geometry
from any3d.arguments import long_indices, shaped
from any3d.geometry.alpha_blend import alpha_blend_backward, read_blend
from any3d.geometry.interpolate_faces import interpolate_faces_backward, read_interpolation
from any3d.geometry.knn_points import knn_points_backward as _knn_points_backward
from any3d.geometry.rasterize_fragments import rasterize_fragments_backward, read_corners

# Defaults of the Pulsar renderer, which its module reads as it is imported.
EPS, MAX_UINT = 1e-6, 2**32 - 1


def rasterize_meshes(
    face_verts: Tensor,
    first_faces: Tensor,
    face_counts: Tensor,
    partners: Tensor,
    image_size: Sequence[int],
    blur_radius: float,
    faces_per_pixel: int,
    bin_size: int,
    max_faces_per_bin: int,
    perspective_correct: bool,
    clip_barycentric_coords: bool,
    cull_backfaces: bool,
) -> tuple[Tensor, ...]:
    """There are no bins, so their two arguments have no effect and no face is ever lost to them."""
    fragments = geometry.rasterize_fragments(
        face_verts,
        image_size,
        torch.stack([first_faces, face_counts], 1),
        faces_per_pixel=faces_per_pixel,
        blur_radius=blur_radius,
        perspective_correct=perspective_correct,
        clip_weights=clip_barycentric_coords,
        cull_backfaces=cull_backfaces,
        partners=partners,
    )
    return tuple(fragments)


def rasterize_meshes_backward(
    face_verts: Tensor,
    pix_to_face: Tensor,
    grad_zbuf: Tensor,
    grad_bary: Tensor,
    grad_dists: Tensor,
    perspective_correct: bool,
    clip_barycentric_coords: bool,
) -> Tensor:
    op, corners, shape = "rasterize_meshes_backward", read_corners(face_verts), pix_to_face.shape
    named = ("grad_zbuf", grad_zbuf, shape), ("grad_bary", grad_bary, (*shape, 3)), ("grad_dists", grad_dists, shape)
    grads = [shaped(op, name, grad, corners.device, expected) for name, grad, expected in named]
    face_ids = long_indices(op, "pix_to_face", pix_to_face, corners.device)
    return rasterize_fragments_backward(corners, face_ids, grads, (perspective_correct, clip_barycentric_coords))


sigmoid_alpha_blend = geometry.alpha_blend


def sigmoid_alpha_blend_backward(
    grad_alphas: Tensor, alphas: Tensor, dists: Tensor, pix_to_face: Tensor, sigma: float
) -> Tensor:
    op, form = "sigmoid_alpha_blend_backward", (dists.device, dists.shape[:-1])
    alphas, grad_alphas = shaped(op, "alphas", alphas, *form), shaped(op, "grad_alphas", grad_alphas, *form)
    return alpha_blend_backward(*read_blend(dists, pix_to_face, sigma), alphas, grad_alphas)


def interp_face_attrs_forward(pix_to_face: Tensor, barycentric_coords: Tensor, face_attrs: Tensor) -> Tensor:
    return geometry.interpolate_faces(face_attrs, pix_to_face, barycentric_coords)


def interp_face_attrs_backward(
    pix_to_face: Tensor, barycentric_coords: Tensor, face_attrs: Tensor, grad_pix_attrs: Tensor
) -> tuple[Tensor, Tensor]:
    inputs, shape = (
        read_interpolation(face_attrs, pix_to_face, barycentric_coords),
        (*pix_to_face.shape, face_attrs.shape[2]),
    )
    grad = shaped("interp_face_attrs_backward", "grad_pix_attrs", grad_pix_attrs, face_attrs.device, shape)
    grad_attrs, grad_weights = interpolate_faces_backward(*inputs, grad)
    return grad_weights, grad_attrs


def knn_points_idx(
    p1: Tensor, p2: Tensor, lengths1: Tensor, lengths2: Tensor, norm: int, k: int, version: int
) -> tuple[Tensor, Tensor]:
    """pytorch3d pads the indices with 0. `version` chooses among its kernels, and has no effect."""
    distances, nearest = geometry.knn_points(p1, p2, k, query_counts=lengths1, point_counts=lengths2, norm=norm)
    return nearest.clamp_min_(0), distances


def knn_points_backward(
    p1: Tensor, p2: Tensor, lengths1: Tensor, lengths2: Tensor, idx: Tensor, norm: int, grad_dists: Tensor
) -> tuple[Tensor, Tensor]:
    rows, ranks = (torch.arange(size, device=idx.device) for size in idx.shape[1:])
    is_real = (rows[:, None] < lengths1[:, None, None]) & (ranks < lengths2[:, None, None])
    return _knn_points_backward(p1, p2, idx.where(is_real, -1), norm, grad_dists)


def face_areas_normals_forward(verts: Tensor, faces: Tensor) -> tuple[Tensor, Tensor]:
    a, b, c = verts[faces].unbind(1)
    normals = torch.linalg.cross(b - a, c - a)
    return normals.norm(dim=1) / 2, F.normalize(normals, eps=1e-6)


def face_areas_normals_backward(grad_areas: Tensor, grad_normals: Tensor, verts: Tensor, faces: Tensor) -> Tensor:
    with torch.enable_grad():
        verts = verts.detach().requires_grad_()
        return torch.autograd.grad(face_areas_normals_forward(verts, faces), verts, (grad_areas, grad_normals))[0]


def packed_to_padded(inputs: Tensor, first_idxs: Tensor, max_size: int) -> Tensor:
    padded = inputs.new_zeros(len(first_idxs), max_size, inputs.shape[1])
    return padded.index_put_(_places(first_idxs, len(inputs)), inputs)


def padded_to_packed(inputs: Tensor, first_idxs: Tensor, num_inputs: int) -> Tensor:
    return inputs[_places(first_idxs, num_inputs)]


def _places(first_idxs: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The batch of each packed row, and its place in that."""
    rows = torch.arange(count, device=first_idxs.device)
    batches = torch.searchsorted(first_idxs, rows, right=True) - 1
    return batches, rows - first_idxs[batches]
