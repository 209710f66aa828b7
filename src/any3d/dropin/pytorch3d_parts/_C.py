"""`pytorch3d._C`, translated to any3d's ops. pytorch3d's own autograd functions call these."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d import points, soft
from any3d.dropin.gradients import pull_back
from any3d.dropin.pytorch3d_parts import _boxes, _distances, _marching_cubes, _volumes
from any3d.dropin.pytorch3d_parts._compositing import ALPHA, NORMALISED, PLAIN
from any3d.points.knn_points import KnnPoints
from any3d.primitives.segments import segment_ids
from any3d.soft.alpha_blend import AlphaBlend
from any3d.soft.interpolate_faces import InterpolateFaces
from any3d.soft.rasterize_fragments import RasterizeFragments
from any3d.soft.rasterize_points import RasterizePoints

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
    fragments = soft.rasterize_fragments(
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
    batch, height, width, faces_per_pixel = pix_to_face.shape
    return RasterizeFragments.gradients(
        corners=face_verts,
        ranges=pix_to_face.new_zeros(batch, 2),  # only their number matters here
        height=height,
        width=width,
        faces_per_pixel=faces_per_pixel,
        perspective_correct=bool(perspective_correct),
        clip_weights=bool(clip_barycentric_coords),
        face_ids=pix_to_face,
        grad_depths=grad_zbuf,
        grad_weights=grad_bary,
        grad_distances=grad_dists,
    )[0]


sigmoid_alpha_blend = soft.alpha_blend


def sigmoid_alpha_blend_backward(
    grad_alphas: Tensor, alphas: Tensor, dists: Tensor, pix_to_face: Tensor, sigma: float
) -> Tensor:
    inputs = {"distances": dists, "face_ids": pix_to_face, "sigma": float(sigma)}
    return AlphaBlend.gradients(**inputs, alphas=alphas, grad_alphas=grad_alphas)[0]


def interp_face_attrs_forward(pix_to_face: Tensor, barycentric_coords: Tensor, face_attrs: Tensor) -> Tensor:
    return soft.interpolate_faces(face_attrs, pix_to_face, barycentric_coords)


def interp_face_attrs_backward(
    pix_to_face: Tensor, barycentric_coords: Tensor, face_attrs: Tensor, grad_pix_attrs: Tensor
) -> tuple[Tensor, Tensor]:
    grad_attrs, grad_weights = InterpolateFaces.gradients(
        attributes=face_attrs, face_ids=pix_to_face, weights=barycentric_coords, grad_out=grad_pix_attrs
    )
    return grad_weights, grad_attrs


def knn_points_idx(
    p1: Tensor, p2: Tensor, lengths1: Tensor, lengths2: Tensor, norm: int, k: int, version: int
) -> tuple[Tensor, Tensor]:
    """pytorch3d pads the indices with 0. `version` chooses among its kernels, and has no effect."""
    distances, nearest = points.knn_points(p1, p2, k, query_counts=lengths1, point_counts=lengths2, norm=norm)
    return nearest.clamp_min_(0), distances


def knn_points_backward(
    p1: Tensor, p2: Tensor, lengths1: Tensor, lengths2: Tensor, idx: Tensor, norm: int, grad_dists: Tensor
) -> tuple[Tensor, Tensor]:
    rows, ranks = (torch.arange(size, device=idx.device) for size in idx.shape[1:])
    is_real = (rows[:, None] < lengths1[:, None, None]) & (ranks < lengths2[:, None, None])
    inputs = {"queries": p1, "points": p2, "k": idx.shape[2], "norm": norm}
    return tuple(KnnPoints.gradients(**inputs, nearest=idx.where(is_real, -1), grad_distances=grad_dists))


def face_areas_normals_forward(verts: Tensor, faces: Tensor) -> tuple[Tensor, Tensor]:
    a, b, c = verts[faces].unbind(1)
    normals = torch.linalg.cross(b - a, c - a)
    return normals.norm(dim=1) / 2, F.normalize(normals, eps=1e-6)


def face_areas_normals_backward(grad_areas: Tensor, grad_normals: Tensor, verts: Tensor, faces: Tensor) -> Tensor:
    return pull_back(lambda verts: face_areas_normals_forward(verts, faces), [verts], (grad_areas, grad_normals))[0]


def packed_to_padded(inputs: Tensor, first_idxs: Tensor, max_size: int) -> Tensor:
    padded = inputs.new_zeros(len(first_idxs), max_size, inputs.shape[1])
    return padded.index_put_(_places(first_idxs, len(inputs)), inputs)


def padded_to_packed(inputs: Tensor, first_idxs: Tensor, num_inputs: int) -> Tensor:
    return inputs[_places(first_idxs, num_inputs)]


def _places(first_idxs: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The batch of each packed row, and its place in that."""
    batches = segment_ids(first_idxs, count)
    return batches, torch.arange(count, device=first_idxs.device) - first_idxs[batches]


def sample_farthest_points(clouds: Tensor, lengths: Tensor, counts: Tensor, firsts: Tensor, most: int = -1) -> Tensor:
    """[clouds, the largest count], with -1 where a cloud is asked for fewer points, or has too few."""
    places = torch.arange(max(clouds.shape[1], width := max(counts.tolist(), default=0)), device=clouds.device)
    starts, counts = F.pad(lengths.cumsum(0), (1, 0)), counts.minimum(lengths)
    rows = points.farthest_points(clouds[places[: clouds.shape[1]] < lengths[:, None]], counts, starts, firsts)
    is_chosen = places[:width] < counts[:, None]
    return torch.full_like(is_chosen, -1, dtype=torch.int64).masked_scatter(
        is_chosen, rows - starts[:-1].repeat_interleave(counts)
    )


def mesh_normal_consistency_find_verts(edge_num: Tensor) -> Tensor:
    """[pairs, 2]: every two items within each group, where the groups have `edge_num` items and lie end to end."""
    items = torch.arange(int(edge_num.sum()), device=edge_num.device)
    later = edge_num.cumsum(0).repeat_interleave(edge_num) - items - 1
    firsts = items.repeat_interleave(later)
    return torch.stack(
        [firsts, firsts + 1 + torch.arange(len(firsts), device=items.device) - (later.cumsum(0) - later)[firsts]], 1
    )


def ball_query(
    p1: Tensor, p2: Tensor, lengths1: Tensor, lengths2: Tensor, k: int, radius: float, skips_outside_cube: bool = False
) -> tuple[Tensor, Tensor]:
    return points.ball_query(p1, p2, k, radius, query_counts=lengths1, point_counts=lengths2)[::-1]


def rasterize_points(
    cloud: Tensor,
    firsts: Tensor,
    counts: Tensor,
    image_size: Sequence[int],
    radius: Tensor,
    k: int,
    bin_size: int,
    most_in_a_bin: int,
) -> tuple[Tensor, Tensor, Tensor]:
    return soft.rasterize_points(cloud, radius, image_size, torch.stack([firsts, counts], 1), points_per_pixel=k)


def rasterize_points_backward(cloud: Tensor, idx: Tensor, grad_zbuf: Tensor, grad_dists: Tensor) -> Tensor:
    sizes = dict(zip(("height", "width", "per_pixel"), idx.shape[1:], strict=True))
    unread = {
        "radii": cloud.new_zeros(len(cloud)),
        "ranges": idx.new_zeros(len(idx), 2),
    }  # only their sizes matter here
    return RasterizePoints.gradients(
        points=cloud, **unread, **sizes, ids=idx, grad_depths=grad_zbuf, grad_distances=grad_dists
    )[0]


def gather_scatter(features: Tensor, edges: Tensor, is_directed: bool, is_backward: bool) -> Tensor:
    """Each vertex's sum of its neighbours' features."""
    edges = (edges.flip(1) if is_backward else edges) if is_directed else torch.cat([edges, edges.flip(1)])
    return torch.zeros_like(features).index_add_(0, edges[:, 0], features[edges[:, 1]])


def sample_pdf(bins: Tensor, weights: Tensor, outputs: Tensor, eps: float) -> None:
    """Replaces the quantiles in `outputs` by the places at which the histogram reaches them."""
    totals = F.pad((weights + eps).cumsum(1), (1, 0))
    wanted = outputs * totals[:, -1:]
    found = (torch.searchsorted(totals, wanted, right=True) - 1).clamp(0, weights.shape[1] - 1)
    share = (wanted - totals.gather(1, found)) / (weights + eps).gather(1, found)
    outputs.copy_(bins.gather(1, found).lerp(bins.gather(1, found + 1), share.clamp(0, 1)))


accum_alphacomposite, accum_alphacomposite_backward = ALPHA.forward, ALPHA.backward
accum_weightedsumnorm, accum_weightedsumnorm_backward = NORMALISED.forward, NORMALISED.backward
accum_weightedsum, accum_weightedsum_backward = PLAIN.forward, PLAIN.backward

point_face_dist_forward = point_edge_dist_forward = _distances.from_points_forward
point_face_dist_backward = point_edge_dist_backward = _distances.from_points_backward
face_point_dist_forward = edge_point_dist_forward = _distances.from_shapes_forward
face_point_dist_backward = edge_point_dist_backward = _distances.from_shapes_backward

iou_box3d = _boxes.iou_box3d
marching_cubes = _marching_cubes.marching_cubes
points_to_volumes_forward = _volumes.points_to_volumes_forward
points_to_volumes_backward = _volumes.points_to_volumes_backward
