"""gsplat's packed form, which lists only the splats that are visible, and its sparse gradients."""

import functools
from typing import Any

import torch
from torch import Tensor


class Packing:
    def __init__(self, radii: Tensor, gaussians: Tensor | None = None) -> None:
        """`radii` is [..., cameras, N, 2]. `gaussians` [..., cameras, N] names each splat's, unless its place does."""
        self._radii, self._gaussians = radii, gaussians

    @functools.cached_property
    def visible(self) -> Tensor:
        """Flat indices. Finding them waits for the device, so it is left until they are needed."""
        return self._radii.view(-1, 2)[:, 0].nonzero()[:, 0]

    def pack(self, values: Tensor) -> Tensor:
        return values.flatten(0, self._radii.ndim - 2).index_select(0, self.visible)

    def unpack(self, packed: Tensor, like: Tensor) -> Tensor:
        """`like`, whose gradient now goes through `packed`."""
        return like.detach().flatten(0, self._radii.ndim - 2).index_copy(0, self.visible, packed).view(like.shape)

    def image_ids(self) -> Tensor:
        return self.visible // max(self._radii.shape[-2], 1)

    def batch_ids(self) -> Tensor:
        return self.image_ids() // max(self._radii.shape[-3], 1)

    def camera_ids(self) -> Tensor:
        return self.image_ids() % max(self._radii.shape[-3], 1)

    def gaussian_ids(self) -> Tensor:
        return self.visible % max(self._radii.shape[-2], 1) if self._gaussians is None else self.pack(self._gaussians)


def with_sparse_gradients(op: str, packed: bool, tensors: tuple[Any, ...], packings: list[Packing]) -> list[Any]:
    """`tensors`, with gradients that list only visible Gaussians. The caller appends the Packing that says which."""
    if not packed or tensors[0].ndim != 2:
        raise ValueError(f"{op}: sparse_grad needs packed=True and no batch dimensions")
    return [None if value is None else _SparseGradient.apply(value, packings) for value in tensors]


class _SparseGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, packings: list[Packing]) -> Tensor:
        ctx.packings = packings
        return values.view_as(values)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        rows = ctx.packings[0].gaussian_ids().unique()
        return torch.sparse_coo_tensor(
            rows[None], grad[rows], grad.shape, is_coalesced=True, check_invariants=False
        ), None
