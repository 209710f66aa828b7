"""The compiled half of Hunyuan3D's rasterizer, over `any3d.mesh`."""

from torch import Tensor

from any3d import mesh
from any3d.op.arguments import FLOATS, check_tensor, shape_error

__all__ = ["rasterize_image"]

# The original's depth is this times z/w, plus a half. It drops what is below 0, and compares 18 bits of the rest.
_DEPTH_SCALE = 0.49999


def rasterize_image(
    V: Tensor, F: Tensor, D: Tensor, width: int, height: int, occlusion_truncation: float, use_depth_prior: int
) -> list[Tensor]:
    """-1 and 1 are the centres of the first and last pixels. `D` is the z/w before which nothing is drawn."""
    check_tensor("rasterize_image", "V", V, None, FLOATS)
    if V.ndim != 2 or V.shape[1] != 4:
        raise shape_error("rasterize_image", "V", "[vertices, 4]", V)
    if use_depth_prior and D.numel() != height * width:
        raise shape_error("rasterize_image", "D", f"[{height}, {width}]", D)
    ids, weights = mesh.rasterize_unsnapped(
        V[None],
        F,
        (height, width),
        viewport=((width - 1) / 2, (height - 1) / 2) * 2,
        near=-0.5 / _DEPTH_SCALE,
        depth_step=2**-18 / _DEPTH_SCALE,
        min_depths=D.reshape(1, height, width) + occlusion_truncation / _DEPTH_SCALE if use_depth_prior else None,
    )
    return [ids[0], weights[0]]
