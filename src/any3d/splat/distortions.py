"""Real lenses. Each takes directions [cameras, n, 3] to points [cameras, n, 2] that K turns into pixels, and back.

Both ways also give a mask [cameras, n] of what the lens can do that for.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_STEPS = 12  # of Newton's method
_CLOSE = 1e-5


def _polynomial(coefficients: Sequence[Tensor | float], x: Tensor) -> Tensor:
    """From the constant term up."""
    total = torch.zeros_like(x)
    for each in reversed(coefficients):
        total = total * x + each
    return total


def _slopes(coefficients: Sequence[Tensor | float]) -> list[Tensor | float]:
    return [power * each for power, each in enumerate(coefficients)][1:]


def _solved(coefficients: Sequence[Tensor | float], y: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """Where the polynomial is `y`, starting from `x`, and whether that was found."""
    for _ in range(_STEPS):
        x = x - (_polynomial(coefficients, x) - y) / _polynomial(_slopes(coefficients), x)
    return x, (_polynomial(coefficients, x) - y).abs() <= _CLOSE * y.abs().clamp(min=1)


class Pinhole(NamedTuple):
    """OpenCV's model. Its coefficients are [cameras, 1] each: six radial, two tangential, and four of a thin prism."""

    terms: tuple[Tensor, ...] | None

    def _bent(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        assert self.terms is not None
        square, (p1, p2, s1, s2, s3, s4) = x * x + y * y, self.terms[6:]
        factor = _polynomial([1, *self.terms[:3]], square) / _polynomial([1, *self.terms[3:6]], square)
        across = factor * x + 2 * p1 * x * y + p2 * (square + 2 * x * x) + square * (s1 + square * s2)
        return across, factor * y + 2 * p2 * x * y + p1 * (square + 2 * y * y) + square * (s3 + square * s4), factor

    def to_plane(self, directions: Tensor) -> tuple[Tensor, Tensor]:
        points, is_ahead = directions[..., :2] / directions[..., 2:], directions[..., 2] > 0
        if self.terms is None:
            return points, is_ahead
        x, y, factor = self._bent(*points.unbind(2))
        return torch.stack([x, y], 2), is_ahead & (factor > 0.8)  # farther out, the polynomial may fold back

    def to_directions(self, points: Tensor) -> tuple[Tensor, Tensor]:
        (x, y), is_found, nudge = points.unbind(2), torch.ones_like(points[..., 0], dtype=torch.bool), 1e-3
        for _ in range(0 if self.terms is None else _STEPS // 2):
            (u, v, factor), (ux, vx, _), (uy, vy, _) = (
                self._bent(x, y),
                self._bent(x + nudge, y),
                self._bent(x, y + nudge),
            )
            du, dv, a, b, c, d = u - points[..., 0], v - points[..., 1], ux - u, uy - u, vx - v, vy - v
            step, is_found = nudge / (a * d - b * c), (du.abs() + dv.abs() < _CLOSE) & (factor > 0)
            x, y = x - step * (d * du - b * dv), y - step * (a * dv - c * du)
        return F.normalize(torch.stack([x, y, torch.ones_like(x)], 2), dim=2), is_found


def _by_angle(directions: Tensor, most: Tensor | float, radius: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
    """A direction beyond the largest angle is drawn at that angle, as in gsplat."""
    off_axis = directions[..., :2].norm(dim=2).clamp(min=1e-12)
    found = radius(torch.atan2(off_axis, directions[..., 2]).clamp(max=most))
    return directions[..., :2] * (found / off_axis)[..., None], (directions[..., 2] > 0) & (found >= 0)


def _at_angles(points: Tensor, angles: Tensor) -> Tensor:
    return torch.cat([F.normalize(points, dim=2) * angles.sin()[..., None], angles.cos()[..., None]], 2)


class Fisheye:
    """OpenCV's model: the radius is an odd polynomial of the angle."""

    def __init__(self, terms: Tensor, corners: Tensor) -> None:
        """`terms` is [cameras, 4]. The angle ends at `corners` [cameras, 1], or where the radius stops growing."""
        self.curve: list[Tensor | float] = [0.0, 1.0]
        for term in terms.split(1, 1):
            self.curve += [0.0, term]
        angles = corners * torch.linspace(0, 1, 4096, device=terms.device)
        grows = (_polynomial(_slopes(self.curve), angles) > 0).cumprod(1)
        self.most = (angles * grows).amax(1, keepdim=True)

    def to_plane(self, directions: Tensor) -> tuple[Tensor, Tensor]:
        return _by_angle(directions, self.most, lambda angles: _polynomial(self.curve, angles))

    def to_directions(self, points: Tensor) -> tuple[Tensor, Tensor]:
        radii = points.norm(dim=2)
        angles, is_found = _solved(self.curve, radii, radii.minimum(0.9 * self.most))
        return _at_angles(points, angles), is_found & (angles >= 0) & (angles < self.most)


class FTheta(NamedTuple):
    """NVIDIA's lens, as two polynomials from the constant term up. It works in pixels, so K gives only its centre."""

    to_angle: Sequence[float]
    """From the distance in pixels to the angle."""
    to_distance: Sequence[float]
    is_to_angle_exact: bool
    """Which of the two defines the lens. The other only starts the search for its inverse."""
    max_angle: float
    skew: Sequence[float] = (1.0, 0.0, 0.0)
    """c, d and e of the matrix [[c, d], [e, 1]], which comes last."""

    def to_plane(self, directions: Tensor) -> tuple[Tensor, Tensor]:
        def radius(angles: Tensor) -> Tensor:
            guess = _polynomial(self.to_distance, angles)
            found, is_found = _solved(self.to_angle, angles, guess) if self.is_to_angle_exact else (guess, guess >= 0)
            return found.where(is_found, -1)

        points, is_valid = _by_angle(directions, self.max_angle, radius)
        return points @ self._skew(points).T, is_valid

    def to_directions(self, points: Tensor) -> tuple[Tensor, Tensor]:
        points = points @ self._skew(points).inverse().T
        guess = _polynomial(self.to_angle, radii := points.norm(dim=2))
        angles, is_found = (
            (guess, guess.isfinite()) if self.is_to_angle_exact else _solved(self.to_distance, radii, guess)
        )
        return _at_angles(points, angles), is_found

    def _skew(self, like: Tensor) -> Tensor:
        return like.new_tensor([*self.skew, 1]).view(2, 2)
