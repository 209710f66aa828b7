"""The volume that two boxes share, from the planes of their sides."""

import torch
import torch.nn.functional as F
from torch import Tensor

# The corners round each side, as pytorch3d numbers them.
_SIDES = [[0, 1, 2, 3], [4, 5, 6, 7], [0, 1, 5, 4], [3, 2, 6, 7], [0, 3, 7, 4], [1, 2, 6, 5]]
_PAIRS_AT_ONCE = 4096  # A pair of boxes needs some tens of kilobytes while it is worked on.


def iou_box3d(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """From corners [n, 8, 3] and [m, 8, 3], the shared volumes [n, m] and their ratios to the unions."""
    own = [torch.cat([_volumes(part[:, None]) for part in boxes.split(_PAIRS_AT_ONCE)]) for boxes in (first, second)]
    shared = own[0].new_zeros(len(first), len(second))
    may_meet = ((first.amin(1)[:, None] < second.amax(1)) & (first.amax(1)[:, None] > second.amin(1))).all(2)
    for pairs in may_meet.nonzero().split(_PAIRS_AT_ONCE):
        rows, columns = pairs.unbind(1)
        shared[rows, columns] = _volumes(torch.stack([first[rows], second[columns]], 1))
    return shared.float(), (shared / (own[0][:, None] + own[1] - shared)).float()


def _volumes(groups: Tensor) -> Tensor:
    """The volume that lies within every box of each group, from corners [groups, boxes, 8, 3].

    A convex body is made of pyramids from the origin to its sides, and a side of triangles from the origin's foot to
    its edges (Lasserre, 1983). So it is enough to know how long an edge each two planes have in common.
    """
    normals, heights = _planes(groups.detach().double())
    planes = torch.arange(normals.shape[1], device=groups.device)
    i, j = torch.combinations(planes).unbind(1)
    along = torch.linalg.cross(normals[:, i], normals[:, j])
    sines, cosines = along.norm(dim=2), (normals[:, i] * normals[:, j]).sum(2)
    along = along / sines[..., None]
    # These are the distances to the common line from the origin's foot, in each of the two planes.
    in_i, in_j = ((heights[:, b] - cosines * heights[:, a]) / sines for a, b in ((i, j), (j, i)))
    starts = heights[:, i, None] * normals[:, i] + in_i[..., None] * torch.linalg.cross(along, normals[:, i])

    # Every other plane cuts the line off at one end. One that is parallel to it cuts at infinity, or cuts off all.
    slopes, is_other = along @ normals.mT, (planes != i[:, None]) & (planes != j[:, None])
    cuts = (heights[:, None] - starts @ normals.mT) / slopes.abs()
    ahead, behind = (cuts.where(is_other & side, torch.inf).amin(2) for side in (slopes >= 0, slopes < 0))
    lengths = ahead + behind
    tetrahedra = lengths * (heights[:, i] * in_i + heights[:, j] * in_j) / 6
    return tetrahedra.where((lengths > 0) & (sines > 0), 0).sum(1).clamp(min=0)


def _planes(groups: Tensor) -> tuple[Tensor, Tensor]:
    """Each side's outward normal, and its height along that above the middle of the group's first box."""
    groups = groups - groups[:, :1].mean(2, keepdim=True)
    sides = groups[:, :, _SIDES]
    a, b, c, d = sides.unbind(3)
    normals, middles = F.normalize(torch.linalg.cross(c - a, d - b), dim=3, eps=0), sides.mean(3)
    reaches = (normals * (middles - groups.mean(2, keepdim=True))).sum(3, keepdim=True)
    normals = normals * reaches.sign()
    heights = (normals * middles).sum(3).flatten(1)
    # A side or an edge that two boxes have in common would be counted twice. So each plane moves in by an amount of its
    # own, which is too small for float32 to show.
    nudges = 1e-10 * (2 + torch.arange(heights.shape[1], device=groups.device).double().sin())
    return normals.flatten(1, 2), heights - nudges * reaches.abs().flatten(1).amax(1, keepdim=True)
