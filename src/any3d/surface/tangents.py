"""The frame in which a normal map is written, as glTF defines it."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.linalg import cross

from any3d.surface.normals import unit


def vertex_tangents(vertices: Tensor, faces: Tensor, uvs: Tensor, normals: Tensor) -> Tensor:
    """[vertices, 4]: the unit direction across the normal in which u grows, and the sign of the bitangent.

    The bitangent is that sign times normal x tangent. It points the way in which v grows, which is up the picture.
    """
    edges, steps = (rows[faces[:, 1:]] - rows[faces[:, :1]] for rows in (vertices, uvs))
    u, v = steps.unbind(2)
    adjugate = torch.stack([v[:, 1], -v[:, 0], -u[:, 1], u[:, 0]], 1).view(-1, 2, 2, 1)
    winding = (u[:, 0] * v[:, 1] - u[:, 1] * v[:, 0]).sign()[:, None, None]
    slopes = ((adjugate * edges[:, None]).sum(2) * winding).nan_to_num(
        0, 0, 0
    )  # each weighted by its area in the picture
    sums = slopes.new_zeros(len(vertices), 2, 3)
    for corner in faces.T:
        sums.index_add_(0, corner, slopes)
    along_u, along_v = sums.unbind(1)

    bitangents = unit(cross(normals, unit(along_u)))
    any_across = unit(cross(normals, F.one_hot(normals.abs().argmin(1), 3).to(normals.dtype)))
    bitangents = bitangents.where(bitangents.any(1, keepdim=True), any_across)
    signs = torch.where((bitangents * along_v).sum(1, keepdim=True) < 0, -1.0, 1.0)
    return torch.cat([unit(cross(bitangents, normals)), signs], 1)


def frames(normals: Tensor, tangents: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The three unit axes that a viewer makes of interpolated `normals` [n, 3] and `tangents` [n, 4]."""
    x, z = F.normalize(tangents[:, :3], dim=1), F.normalize(normals, dim=1)
    return x, F.normalize(cross(z, x) * tangents[:, 3:], dim=1), z


def into_frames(directions: Tensor, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    """The unit coordinates that those axes turn into `directions`. The axes need not be at right angles."""
    duals = torch.stack([cross(y, z), cross(z, x), cross(x, y)], 1)
    handedness = (duals[:, 2] * z).sum(1, keepdim=True).sign()
    return F.normalize((duals * directions[:, None]).sum(2) * handedness, dim=1)
