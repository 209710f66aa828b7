"""gsplat's lists of (tile, splat) pairs, with its meaning: every tile that a splat's radius box touches."""

import torch
from torch import Tensor

from any3d.op.arguments import INDICES, INT32_MAX, check_limit, check_tensor, integer, shape_error
from any3d.splat.tiles import TileLists


@torch.no_grad()
def intersect(
    means2d: Tensor,
    radii: Tensor,
    depths: Tensor,
    image_ids: Tensor | None,
    tile_size: int,
    columns: int,
    rows: int,
    sort: bool = True,
) -> tuple[Tensor, Tensor, Tensor]:
    """Each splat's number of tiles, each pair's key (image, tile, bits of the depth), and each pair's splat."""
    centres, reach = means2d.reshape(-1, 2).float() / tile_size, radii.reshape(-1, 2) / tile_size
    grid = centres.new_tensor([columns, rows])
    low, high = (
        edge.nan_to_num(0).clamp_min(0).minimum(grid).long() for edge in (centres - reach, (centres + reach).ceil())
    )
    extent = (high - low) * (reach > 0).all(1, keepdim=True)
    counts = extent[:, 0] * extent[:, 1]
    total = int(counts.sum())
    check_limit("isect_tiles", "the number of overlaps, which gsplat's int32 offsets count,", total, INT32_MAX)

    splats = torch.repeat_interleave(counts, output_size=total)
    step, width = torch.arange(total, device=splats.device) - (counts.cumsum(0) - counts)[splats], extent[splats, 0]
    tiles = (low[splats, 1] + step // width) * columns + low[splats, 0] + step % width
    images = splats // max(depths.shape[-1], 1) if image_ids is None else image_ids[splats]
    depth_bits = depths.float().flatten().view(torch.int32)[splats].long() & 0xFFFFFFFF
    keys = (images << (columns * rows).bit_length() | tiles) << 32 | depth_bits
    if sort:
        keys, order = keys.sort(stable=True)
        splats = splats[order]
    return counts.int().view(depths.shape), keys, splats.int()


def tile_offsets(keys: Tensor, images: int, columns: int, rows: int) -> Tensor:
    """[images, rows, columns]: where each tile starts among the sorted keys."""
    image, tile = torch.arange(images, device=keys.device)[:, None], torch.arange(columns * rows, device=keys.device)
    firsts = (image << (columns * rows).bit_length() | tile) << 32
    return torch.searchsorted(keys, firsts, out_int32=True).view(images, rows, columns)


def to_tile_lists(
    op: str,
    offsets: Tensor,
    ids: Tensor,
    masks: Tensor | None,
    tile_size: int,
    width: int,
    height: int,
    device: torch.device,
) -> TileLists:
    """gsplat's lists as the blending kernels take them. Offsets that point outside the list are held within it."""
    for name, value in (("isect_offsets", offsets), ("flatten_ids", ids)):
        check_tensor(op, name, value, device, INDICES)
    keys = ids.flatten().long().clamp(-1, INT32_MAX)  # the kernels read only the low half, which must not wrap
    tile_size = integer(op, "tile_size", tile_size)
    if offsets.ndim < 2 or offsets.shape[-2] * tile_size < height or offsets.shape[-1] * tile_size < width:
        raise shape_error(
            op, "isect_offsets", f"[..., rows, columns] for {width} x {height} in tiles of {tile_size}", offsets
        )
    edges = torch.nn.functional.pad(offsets.flatten().long(), (0, 1), value=len(keys)).clamp(0, len(keys))
    starts, ends = edges[:-1], edges[1:]
    if masks is not None:
        if masks.shape != offsets.shape:
            raise shape_error(op, "masks", str(list(offsets.shape)), masks)
        ends = torch.where(masks.flatten().bool(), ends, starts)
    return TileLists(torch.stack([starts, ends], 1), keys, tile_size, offsets.shape[-1], offsets.shape[-2])
