"""Rendering a scene whose Gaussians are sharded over the ranks of `torch.distributed`.

Each rank projects its own Gaussians into every rank's cameras, and blends all Gaussians for its own cameras. Every
exchange is an `all_to_all_single`, which gloo has as well as NCCL and RCCL.
"""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from any3d.splat.project import Splats


class Shards:
    """How many Gaussians and cameras each rank has. All ranks must make the same calls, backward pass included."""

    def __init__(self, gaussians: int, cameras: int, device: torch.device) -> None:
        if not (dist.is_available() and dist.is_initialized()):
            raise RuntimeError("distributed rendering needs torch.distributed.init_process_group() first")
        self._rank, ones = dist.get_rank(), [1] * dist.get_world_size()
        counts = _exchange(torch.tensor([[gaussians, cameras]] * len(ones), device=device), ones, ones)
        self._gaussians, self._cameras = counts.T.tolist()

    def gather_cameras(self, own: Tensor) -> Tensor:
        """Every rank's [cameras, ...] tensor, in the order of the ranks."""
        ranks = len(self._cameras)
        return _Exchange.apply(torch.cat([own] * ranks), [len(own)] * ranks, self._cameras)

    def regroup(self, splats: Splats) -> Splats:
        """From this rank's Gaussians in all cameras, to all Gaussians in this rank's cameras."""
        radii, means2d, depths, shapes, colors = splats
        parts = [radii.float(), means2d, depths[..., None], shapes, *([] if colors is None else [colors])]
        rows, cameras = torch.cat(parts, -1).flatten(0, 1), self._cameras[self._rank]
        received = [cameras * count for count in self._gaussians]
        rows = _Exchange.apply(rows, [count * self._gaussians[self._rank] for count in self._cameras], received)
        shards = zip(rows.split(received), self._gaussians, strict=True)
        joined = torch.cat([shard.view(cameras, count, rows.shape[1]) for shard, count in shards], 1)
        radii, means2d, depths, shapes, *rest = (
            part.contiguous() for part in joined.split([p.shape[-1] for p in parts], -1)
        )
        return Splats(radii.int(), means2d, depths[..., 0], shapes, rest[0] if rest else None)


def _exchange(rows: Tensor, sent: list[int], received: list[int]) -> Tensor:
    result = rows.new_empty(sum(received), *rows.shape[1:])
    dist.all_to_all_single(result, rows.contiguous(), received, sent)
    return result


class _Exchange(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, sent: list[int], received: list[int]) -> Tensor:
        ctx.way_back = received, sent
        return _exchange(rows, sent, received)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _exchange(grad, *ctx.way_back), None, None
