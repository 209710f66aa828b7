"""Cameras with distortion and rolling shutters. Nothing here has a gradient."""

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.op.arguments import FLOATS, check_shaped, check_tensor, choose, shape_error
from any3d.splat.distortions import Fisheye, FTheta, Pinhole
from any3d.splat.lens import read_size

_OP = "Cameras"
# The axis of the image along which the shutter moves, and whether it starts at the far end.
_SHUTTERS = {None: None, "down": (1, False), "right": (0, False), "up": (1, True), "left": (0, True)}
_SHUTTER_STEPS = 10


def axes_of(quats: Tensor) -> Tensor:
    """[..., 3, 3]: the three axes of each rotation, as rows."""
    w, x, y, z = F.normalize(quats, dim=-1).unbind(-1)
    first = 0.5 - y * y - z * z, x * y + w * z, x * z - w * y
    second = x * y - w * z, 0.5 - x * x - z * z, y * z + w * x
    third = x * z + w * y, y * z - w * x, 0.5 - x * x - y * y
    return 2 * torch.stack([*first, *second, *third], -1).unflatten(-1, (3, 3))


class Cameras:
    def __init__(
        self,
        viewmats: Tensor,
        Ks: Tensor,
        width: int,
        height: int,
        *,
        model: str | FTheta = "pinhole",
        radial: Tensor | None = None,
        tangential: Tensor | None = None,
        thin_prism: Tensor | None = None,
        shutter: str | None = None,
        end_viewmats: Tensor | None = None,
    ) -> None:
        """For `project_unscented` and `blend_volumes`.

        Args:
            viewmats, Ks: [..., cameras, 4, 4] and [..., cameras, 3, 3], as for `project`.
            model: "pinhole" or "fisheye", both as in OpenCV, or an `FTheta`.
            radial: [..., cameras, up to 6] for a pinhole, and up to 4 for a fisheye.
            tangential, thin_prism: [..., cameras, 2] and [..., cameras, 4], for a pinhole.
            shutter: The way in which a rolling shutter moves over the image: "down", "up", "right" or "left".
            end_viewmats: The poses when it has got there.
        """
        check_tensor(_OP, "viewmats", viewmats, None, FLOATS)
        if viewmats.ndim < 3 or viewmats.shape[-2:] != (4, 4):
            raise shape_error(_OP, "viewmats", "[..., cameras, 4, 4]", viewmats)
        self.shape, self.device, self.size = viewmats.shape[:-2], viewmats.device, read_size(_OP, width, height)
        self.shutter = choose(_OP, "shutter", shutter, _SHUTTERS)
        if (shutter is None) != (end_viewmats is None):
            raise ValueError(f"{_OP}: a rolling shutter and its end_viewmats go together, got the shutter {shutter}")
        self.start = self._rows("viewmats", viewmats, 4, 4)
        self.end = self.start if end_viewmats is None else self._rows("end_viewmats", end_viewmats, 4, 4)
        Ks = self._rows("Ks", Ks, 3, 3)
        self.focal, self.centre = Ks.diagonal(0, 1, 2)[:, None, :2], Ks[:, None, :2, 2]

        self.lens: Pinhole | Fisheye | FTheta
        if isinstance(model, FTheta):
            self.lens, self.focal, self.centre = model, torch.ones_like(self.focal), self.centre + 0.5
        elif choose(_OP, "model", model, {"pinhole": False, "fisheye": True}):
            corner = self.centre.maximum(Ks.new_tensor(self.size) - self.centre).norm(dim=2)
            self.lens = Fisheye(self._terms("radial", radial, 4), corner / self.focal.amin(2))
        else:
            terms = ("radial", radial, 6), ("tangential", tangential, 2), ("thin_prism", thin_prism, 4)
            is_plain = radial is None and tangential is None and thin_prism is None
            self.lens = Pinhole(None if is_plain else torch.cat([self._terms(*each) for each in terms], 1).split(1, 1))

    def rays(self) -> Tensor:
        """[..., cameras, height, width, 6]: each pixel's origin and unit direction, which is zero outside the lens."""
        width, height = self.size
        pixels = torch.cartesian_prod(*(torch.arange(side, device=self.device) + 0.5 for side in (height, width))).flip(
            1
        )
        directions, is_valid = self.lens.to_directions((pixels - self.centre) / self.focal)
        times = self._times(pixels[None])
        parts = -self._shift(times), directions.where(is_valid[..., None], 0)
        origins, directions = (self._turned(part, -times) @ self.start[:, :3, :3] for part in parts)
        return torch.cat([origins.expand_as(directions), directions], 2).view(*self.shape, height, width, 6)

    def in_view(self, points: Tensor, times: Tensor) -> Tensor:
        """`points` [all cameras, n, 3] in their spaces, at `times` that run from 0 to 1 with the shutter."""
        return self._turned(points @ self.start[:, :3, :3].mT, times) + self._shift(times)

    def to_pixels(self, points: Tensor, margin: float) -> tuple[Tensor, Tensor]:
        """Also a mask of those that the lens shows within `margin` times the image's size of it."""

        def at(times: Tensor) -> tuple[Tensor, Tensor]:
            on_plane, is_valid = self.lens.to_plane(self.in_view(points, times))
            pixels = on_plane * self.focal + self.centre
            shares = pixels / pixels.new_tensor(self.size)
            return pixels, is_valid & ((shares >= -margin) & (shares < 1 + margin)).all(2)

        pixels, is_valid = at(points.new_zeros(1, 1, 1))
        if self.shutter is not None:  # a point's time depends on its pixel, which depends on the time
            last, is_valid_last = at(points.new_ones(1, 1, 1))
            pixels, is_valid = pixels.where(is_valid[..., None], last), is_valid | is_valid_last
            for _ in range(_SHUTTER_STEPS):
                pixels = at(self._times(pixels))[0]
        return pixels, is_valid

    def _times(self, pixels: Tensor) -> Tensor:
        if self.shutter is None:
            return pixels.new_zeros(1, 1, 1)
        axis, is_reversed = self.shutter
        along, side = pixels[..., axis, None], self.size[axis]
        return (side - along.ceil() if is_reversed else along.floor()) / max(side - 1, 1)

    def _shift(self, times: Tensor) -> Tensor:
        return self.start[:, None, :3, 3].lerp(self.end[:, None, :3, 3], times)

    def _turned(self, vectors: Tensor, times: Tensor) -> Tensor:
        """By that share of the turn from the first pose to the last, with Rodrigues's formula."""
        if self.shutter is None:
            return vectors
        turn = self.end[:, :3, :3] @ self.start[:, :3, :3].mT
        sines = (turn - turn.mT)[:, [2, 0, 1], [1, 2, 0]][:, None] / 2
        cosines = (turn.diagonal(0, 1, 2).sum(1).view(-1, 1, 1) - 1) / 2
        axis, angles = F.normalize(sines, dim=2), times * torch.atan2(sines.norm(dim=2, keepdim=True), cosines)
        along = axis * (axis * vectors).sum(2, keepdim=True)
        return along + (vectors - along) * angles.cos() + torch.linalg.cross(axis, vectors) * angles.sin()

    def _rows(self, name: str, value: Tensor, *shape: int) -> Tensor:
        return check_shaped(_OP, name, value, self.device, (*self.shape, *shape)).detach().reshape(-1, *shape)

    def _terms(self, name: str, value: Tensor | None, most: int) -> Tensor:
        if value is None:
            return self.start.new_zeros(len(self.start), most)
        check_tensor(_OP, name, value, self.device, FLOATS)
        given = min(value.shape[-1], most) if value.ndim else most
        return F.pad(self._rows(name, value, given), (0, most - given))
