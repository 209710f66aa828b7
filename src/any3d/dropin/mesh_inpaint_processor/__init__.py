"""Hunyuan3D-2.1's inpainting over a mesh, on `any3d.surface`. It runs on the CPU, as the original does."""

import numpy as np
import torch

from any3d import surface
from any3d.op.arguments import choose
from any3d.surface.inputs import check_faces

__all__ = ["meshVerticeInpaint"]

_OP = "meshVerticeInpaint"


def meshVerticeInpaint(
    texture: np.ndarray,
    mask: np.ndarray,
    vtx_pos: np.ndarray,
    vtx_uv: np.ndarray,
    pos_idx: np.ndarray,
    uv_idx: np.ndarray,
    method: str = "smooth",
) -> tuple[np.ndarray, np.ndarray]:
    """Copies of `texture` and `mask`, in which the texels at the faces' corners have been filled through the mesh."""
    choose(_OP, "method", method, {"smooth": None})
    texture, mask = np.array(texture, np.float32), np.array(mask, np.uint8)
    if texture.ndim != 3 or mask.shape != texture.shape[:2] or np.shape(pos_idx) != np.shape(uv_idx):
        got = ", ".join(str(list(np.shape(each))) for each in (texture, mask, pos_idx, uv_idx))
        raise ValueError(f"{_OP}: texture must have the size of mask, and pos_idx the shape of uv_idx, got {got}")
    faces, uv_faces = _tensor(pos_idx, np.int64), _tensor(uv_idx, np.int64)
    check_faces(_OP, faces, len(vtx_pos))
    check_faces(_OP, uv_faces, len(vtx_uv))

    owners = faces.numpy().ravel()
    u, v = np.nan_to_num(np.asarray(vtx_uv, np.float32)[uv_faces.numpy().ravel()]).clip(0, 1).T
    rows, columns = (
        np.floor(share * (side - 1) + 0.5).astype(int) for share, side in zip((1 - v, u), mask.shape, strict=True)
    )
    is_seen = mask[rows, columns] > 0
    colours, known = np.zeros((len(vtx_pos), texture.shape[2]), np.float32), np.zeros(len(vtx_pos), bool)
    colours[owners[is_seen]], known[owners[is_seen]] = texture[rows[is_seen], columns[is_seen]], True

    state = map(torch.from_numpy, (colours, known, owners[~is_seen]))
    colours, known = (each.numpy() for each in surface.fill_vertices(_tensor(vtx_pos, np.float32), faces, *state))
    done = known[owners]
    texture[rows[done], columns[done]], mask[rows[done], columns[done]] = colours[owners[done]], 255
    return texture, mask


def _tensor(array: np.ndarray, dtype: type) -> torch.Tensor:
    return torch.from_numpy(np.array(array, dtype))
