from collections.abc import Sequence

import torch
from torch import Tensor

from any3d.mesh.mip import BuildMip
from any3d.mesh.texture import Texture
from any3d.op.cases import Sample, case

# For each face of a cube map, the directions of its s, t and outward axes.
_FACE_AXES = [
    [[0, 0, -1], [0, -1, 0], [1, 0, 0]],
    [[0, 0, 1], [0, -1, 0], [-1, 0, 0]],
    [[1, 0, 0], [0, 0, 1], [0, 1, 0]],
    [[1, 0, 0], [0, 0, -1], [0, -1, 0]],
    [[1, 0, 0], [0, -1, 0], [0, 0, 1]],
    [[-1, 0, 0], [0, -1, 0], [0, 0, -1]],
]


def build_mip(tex: Tensor) -> list[Tensor]:
    """The levels after the first."""
    levels = [tex]
    while max(size := levels[-1].shape[-3:-1]) > 1:
        levels.append((_halving(size[0], tex) @ levels[-1].movedim(-1, -3) @ _halving(size[1], tex).T).movedim(-3, -1))
    return levels[1:]


def texture(
    tex: Tensor,
    uv: Tensor,
    uv_da: Tensor | None = None,
    mip_level_bias: Tensor | None = None,
    mip: Sequence[Tensor] | None = None,
    filter_mode: str = "auto",
    boundary_mode: str = "wrap",
    max_mip_level: int | None = None,
) -> Tensor:
    if filter_mode == "auto":
        filter_mode = "linear" if uv_da is None and mip_level_bias is None else "linear-mipmap-linear"
    jacobian = None if uv_da is None else uv_da.unflatten(-1, (-1, 2))
    if boundary_mode == "cube":
        face, st = _project(uv)
        if jacobian is not None:
            axes = uv.new_tensor(_FACE_AXES)[face]
            moved, length = axes @ jacobian, axes[..., 2:, :] @ uv[..., None]
            jacobian = (moved[..., :2, :] - (2 * st[..., None] - 1) * moved[..., 2:, :]) / (2 * length)
    else:
        face, st = torch.zeros_like(uv[..., 0], dtype=torch.int64), uv

    if filter_mode == "nearest":
        return _fetch(tex, face, (st * _size(tex)).floor().long(), "clamp" if tex.ndim == 5 else boundary_mode)[0]
    if filter_mode == "linear":
        return _bilinear(tex, face, st, boundary_mode)

    levels = [tex, *(build_mip(tex) if mip is None else mip)[:max_mip_level]]
    level = torch.zeros_like(st[..., 0]) if mip_level_bias is None else mip_level_bias
    if jacobian is not None:
        level = level + torch.linalg.matrix_norm(jacobian * _size(tex)[:, None], ord=2).clamp_min(1e-30).log2()
    level = level.clamp(0, len(levels) - 1)
    if filter_mode == "linear-mipmap-nearest":
        level = level.floor().detach()
    shares = [(1 - (level - number).abs()).relu()[..., None] for number in range(len(levels))]
    samples = [_bilinear(texels, face, st, boundary_mode) for texels in levels]
    return (torch.stack(shares) * torch.stack(samples)).sum(0)


def _halving(size: int, like: Tensor) -> Tensor:
    """The matrix of how much of each coarse texel each fine texel covers."""
    half = max(size // 2, 1)
    fine, coarse = torch.arange(size + 1).to(like) * half / size, torch.arange(half + 1).to(like)[:, None]
    return (torch.minimum(fine[1:], coarse[1:]) - torch.maximum(fine[:-1], coarse[:-1])).relu()


def _size(tex: Tensor) -> Tensor:
    return torch.tensor([tex.shape[-2], tex.shape[-3]], device=tex.device)


def _project(direction: Tensor) -> tuple[Tensor, Tensor]:
    axes = direction.new_tensor(_FACE_AXES)
    face = (direction @ axes[:, 2].T).argmax(-1)
    local = (axes[face] @ direction[..., None])[..., 0]
    return face, local[..., :2] / local[..., 2:] / 2 + 0.5


def _fetch(tex: Tensor, face: Tensor, xy: Tensor, boundary_mode: str) -> tuple[Tensor, Tensor]:
    """The texels at whole coordinates that may lie outside the face, and whether each exists."""
    size = _size(tex)
    outside = (xy < 0) | (xy >= size)
    exists = torch.ones_like(outside[..., :1])
    if boundary_mode == "wrap":
        xy = xy % size
    elif boundary_mode == "zero":
        exists = ~outside.any(-1, keepdim=True)
    elif boundary_mode == "cube":  # follow the ray through the texel's centre to whichever face it meets
        exists = ~outside.all(-1, keepdim=True)
        local = torch.nn.functional.pad((2 * xy + 1).to(tex) / size - 1, (0, 1), value=1.0)
        face, st = _project((local[..., None, :] @ tex.new_tensor(_FACE_AXES)[face])[..., 0, :])
        xy = (st * size).floor().long()
    x, y = torch.minimum(xy.clamp_min(0), size - 1).unbind(-1)
    faces = tex if tex.ndim == 5 else tex[:, None]
    images = torch.arange(len(xy), device=tex.device)[:, None, None] % len(tex)
    return faces[images, face, y, x] * exists, exists


def _bilinear(tex: Tensor, face: Tensor, st: Tensor, boundary_mode: str) -> Tensor:
    position = st * _size(tex) - 0.5
    base = position.floor().long()
    x, y = (position - base).split(1, -1)
    taps = [_fetch(tex, face, base + base.new_tensor(step), boundary_mode) for step in ((0, 0), (1, 0), (0, 1), (1, 1))]
    texels, exists = (torch.stack(part) for part in zip(*taps, strict=True))
    if boundary_mode == "cube":
        texels = torch.where(exists, texels, texels.sum(0) / 3)
    return (texels * torch.stack([(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y])).sum(0)


def _packed_levels(tex: Tensor) -> Tensor:
    return torch.cat([level.flatten() for level in build_mip(tex)])


def _lookups(boundary_mode: str, shape: tuple[int, ...], components: int) -> Sample:
    tex = torch.rand(shape)
    uv = torch.randn(2, 9, 1, components) + torch.linspace(0, 1, 45)[:, None]  # neighbours share texels
    tensors = {"tex": tex, "mips": _packed_levels(tex), "uv": uv, "uv_da": torch.randn(2, 9, 45, 2 * components) / 8}
    settings = {"filter": "MIPMAP_LINEAR", "boundary": boundary_mode.upper(), "max_level": 9, "levels_follow": True}
    return Sample(
        tensors | settings, lambda tex, uv, uv_da: texture(tex, uv, uv_da, boundary_mode=boundary_mode), fixed=("mips",)
    )


@case(Texture)
def _plane_case() -> Sample:
    return _lookups("wrap", (2, 12, 40, 3), 2)


@case(Texture, "cube map")
def _cube_case() -> Sample:
    return _lookups("cube", (1, 6, 8, 8, 3), 3)


@case(BuildMip)
def _mip_case() -> Sample:
    return Sample({"tex": torch.rand(2, 12, 40, 3), "cube": False, "max_level": 9}, _packed_levels)
