"""The mesh ops as `torch.ops.any3d.*`, which is how `torch.compile` traces them. Eager calls skip this dispatch.

Each backward op returns only the gradients that are wanted, in the order of the inputs.
"""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from any3d.arguments import floats, read_resolution
from any3d.autograd import KernelFunction, traced_form
from any3d.mesh.antialias import Antialias, antialias, check_topology, plan_antialias
from any3d.mesh.inputs import MAX_EXTENT, count_triangles, count_vertices, image_shape, triangles
from any3d.mesh.interpolate import Interpolate, interpolate, plan_interpolate, read_diff_attrs
from any3d.mesh.mip import Mip, build_mip, lay_out, mip_forward, plan_mips, read_max_level
from any3d.mesh.rasterize import Rasterize, find_visible, open_scene, peel, rasterize, read_scene
from any3d.mesh.texture import Texture, plan_texture, read_mip, read_modes, texture
from any3d.mesh.topology import Topology, build_topology, index_edges, table_sizes
from any3d.runtime import aligned, empty

_Fake = Callable[..., Any]


def _op(name: str, schema: str, fake: _Fake) -> Callable[[Callable[..., Any]], Any]:
    def define(function: Callable[..., Any]) -> Any:
        defined = torch.library.custom_op(f"any3d::{name}", function, mutates_args=(), schema=schema)
        defined.register_fake(fake)
        return defined

    return define


def _gradients(
    function: type[KernelFunction], saved: Sequence[Any], wants: Sequence[bool], grads: Sequence[Any], **state: Any
) -> list[Tensor]:
    """Runs an eager op's own backward pass, on a stand-in for its context."""
    ready = [[None if each is None else aligned(each) for each in tensors] for tensors in (saved, grads)]
    results = function.gradients(SimpleNamespace(saved_tensors=ready[0], needs_input_grad=wants, **state), *ready[1])
    return [result for result in results if result is not None]


def _fake_gradients(wants: Sequence[bool], _: Any, *inputs: Any) -> list[Tensor]:
    return [value.new_empty(value.shape) for value, wanted in zip(inputs, wants, strict=False) if wanted]


def _link(forward: Any, backward: Any, differentiable_outputs: int, saved_outputs: slice) -> None:
    """`backward` takes (wants, grads, the inputs of `forward`, its saved outputs)."""

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        output = output if isinstance(output, tuple) else (output,)
        values = *inputs, *output[saved_outputs]
        ctx.others = [None if isinstance(value, Tensor) else value for value in values]
        ctx.save_for_backward(*(value if isinstance(value, Tensor) else None for value in values))
        ctx.mark_non_differentiable(*output[differentiable_outputs:])
        ctx.set_materialize_grads(False)

    def gradients(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        values = [
            other if tensor is None else tensor for tensor, other in zip(ctx.saved_tensors, ctx.others, strict=True)
        ]
        wants = [wanted is True for wanted in ctx.needs_input_grad]
        if all(grad is None for grad in grads[:differentiable_outputs]):
            return (None,) * len(wants)
        results = iter(backward(wants, list(grads[:differentiable_outputs]), *values))
        return tuple(next(results) if wanted else None for wanted in wants)

    forward.register_autograd(gradients, setup_context=save)


def _backward_op(name: str, inputs: str) -> Callable[[Callable[..., Any]], Any]:
    return _op(f"{name}_backward", f"(bool[] wants, Tensor?[] grads, {inputs}) -> Tensor[]", _fake_gradients)


def _single(value: Any) -> Any:
    """Half precision is converted outside the op, where autograd sees it."""
    return value.float() if isinstance(value, Tensor) and value.dtype in (torch.float16, torch.bfloat16) else value


def _ready(op: str, device: torch.device, **named: Tensor | None) -> list[Any]:
    return [None if value is None else floats(op, name, value, device) for name, value in named.items()]


def _shapes(*tensors: Tensor | None) -> list[torch.Size | None]:
    return [None if tensor is None else tensor.shape for tensor in tensors]


_RASTERIZE = (
    "Tensor pos, Tensor tri, Tensor? ranges, Tensor? peeled, SymInt height, SymInt width, bool grad_db, bool peels"
)


def _fake_rasterize(
    pos: Tensor, tri: Tensor, ranges: Any, _: Any, height: int, width: int, __: bool, peels: bool
) -> Any:
    count_vertices("rasterize", pos.shape), count_triangles("rasterize", tri.shape)
    batch = (pos if pos.ndim == 3 or ranges is None else ranges).shape[0]
    cells = pos.new_empty(batch * height * width if peels else 0, dtype=torch.int64)
    return pos.new_empty(batch, height, width, 4), pos.new_empty(batch, height, width, 4), cells


@_op("rasterize", f"({_RASTERIZE}) -> (Tensor, Tensor, Tensor)", _fake_rasterize)
def _rasterize(
    pos: Tensor, tri: Tensor, ranges: Any, peeled: Any, height: int, width: int, grad_db: bool, peels: bool
) -> Any:
    pos, tri, ranges, plan = read_scene("rasterize", pos, tri, (height, width), ranges)
    if peeled is not None and peeled.shape != plan.sizes[-1:]:
        raise ValueError("rasterize: peeled must come from a call on the same scene")
    cells = find_visible(pos, tri, ranges, plan, peeled)
    return *Rasterize.compute(pos, tri, cells, plan, grad_db), cells[: plan.sizes[-1] if peels else 0].clone()


@_backward_op("rasterize", f"{_RASTERIZE}, Tensor rast")
def _rasterize_backward(wants: Any, grads: Any, pos: Tensor, tri: Tensor, ranges: Any, *rest: Any) -> list[Tensor]:
    _, height, width, grad_db, _, rast = rest
    pos, tri, _, plan = read_scene("rasterize", pos, tri, (height, width), ranges)
    return _gradients(Rasterize, (pos, tri, rast), wants, grads, call=(plan.device, plan.sizes, grad_db))


@traced_form(open_scene)
def _traced_open_scene(pos: Tensor, tri: Tensor, resolution: Sequence[int], ranges: Tensor | None) -> tuple[Any, ...]:
    height, width = resolution
    if isinstance(height, Tensor) or isinstance(width, Tensor):
        height, width = read_resolution("rasterize", resolution, MAX_EXTENT)
    return _single(pos), tri, ranges, height, width


@traced_form(peel)
def _traced_peel(scene: tuple[Any, ...], peeled: Tensor | None, grad_db: bool) -> Any:
    return torch.ops.any3d.rasterize(*scene[:3], peeled, *scene[3:], grad_db, True)


@traced_form(rasterize)
def _traced_rasterize(
    pos: Tensor, tri: Tensor, resolution: Sequence[int], ranges: Tensor | None = None, grad_db: bool = True
) -> Any:
    scene = _traced_open_scene(pos, tri, resolution, ranges)
    return torch.ops.any3d.rasterize(*scene[:3], None, *scene[3:], grad_db, False)[:2]


_INTERPOLATE = "Tensor attr, Tensor rast, Tensor tri, Tensor? rast_db, int[]? diff_attrs"


def _fake_interpolate(attr: Tensor, rast: Tensor, tri: Tensor, _: Any, listed: list[int] | None) -> Any:
    image, channels = image_shape("interpolate", rast.shape), attr.shape[-1]
    return attr.new_empty(*image, channels), attr.new_empty(*image, 2 * (channels if listed is None else len(listed)))


def _read_interpolate(
    attr: Tensor, rast: Tensor, tri: Tensor, rast_db: Any, listed: list[int] | None
) -> tuple[Any, ...]:
    """No list stands for all channels."""
    attr, rast, rast_db = _ready("interpolate", attr.device, attr=attr, rast=rast, rast_db=rast_db)
    tensors = attr, rast, triangles("interpolate", tri, attr.device), rast_db
    return *tensors, plan_interpolate(attr.device, *_shapes(*tensors), "all" if listed is None else tuple(listed))


@_op("interpolate", f"({_INTERPOLATE}) -> (Tensor, Tensor)", _fake_interpolate)
def _interpolate(*inputs: Any) -> Any:
    return Interpolate.compute(*_read_interpolate(*inputs))


@_backward_op("interpolate", _INTERPOLATE)
def _interpolate_backward(wants: Any, grads: Any, *inputs: Any) -> list[Tensor]:
    *saved, plan = _read_interpolate(*inputs)
    return _gradients(Interpolate, saved, wants, grads, plan=plan)


@traced_form(interpolate)
def _traced_interpolate(attr: Tensor, rast: Tensor, tri: Tensor, rast_db: Any = None, diff_attrs: Any = None) -> Any:
    wanted = read_diff_attrs(diff_attrs)
    listed = None if isinstance(wanted, str) else list(wanted)
    return torch.ops.any3d.interpolate(_single(attr), _single(rast), tri, _single(rast_db) if wanted else None, listed)


def _fake_build_mip(tex: Tensor, cube: bool, max_level: int) -> Tensor:
    return tex.new_empty(lay_out("build_mip", tex.shape, cube, max_level).mip_floats)


@_op("build_mip", "(Tensor tex, bool cube, int max_level) -> Tensor", _fake_build_mip)
def _build_mip(tex: Tensor, cube: bool, max_level: int) -> Tensor:
    plan = plan_mips(tex.device, lay_out("build_mip", tex.shape, cube, max_level))
    return mip_forward(floats("build_mip", "tex", tex), plan)


@traced_form(build_mip)
def _traced_build_mip(tex: Tensor, max_mip_level: int | None = None, cube_mode: bool = False) -> Mip:
    last_level = lay_out("build_mip", tex.shape, cube_mode, read_max_level("build_mip", max_mip_level)).last_level
    return Mip(tex.shape, last_level, torch.ops.any3d.build_mip(_single(tex.detach()), cube_mode, last_level))


_TEXTURE = (
    "Tensor tex, Tensor? mips, Tensor uv, Tensor? uv_da, Tensor? bias, str filter, str boundary, int max_level, "
    "bool levels_follow"
)


def _read_texture(tex: Tensor, mips: Any, uv: Tensor, uv_da: Any, bias: Any, *modes: Any) -> tuple[Any, ...]:
    tensors = _ready("texture", tex.device, tex=tex, mip=mips, uv=uv, uv_da=uv_da, mip_level_bias=bias)
    needed = lay_out("texture", tex.shape, modes[1] == "CUBE", modes[2]).mip_floats
    if needed > (0 if mips is None else mips.numel()):
        raise ValueError(f"texture: mips must hold {needed} floats")
    return *tensors, plan_texture(tex.device, *_shapes(tex, uv, uv_da, bias), modes[:2], *modes[2:])


@_op("texture", f"({_TEXTURE}) -> Tensor", lambda tex, _, uv, *rest: tex.new_empty(*uv.shape[:-1], tex.shape[-1]))
def _texture(*inputs: Any) -> Tensor:
    return Texture.compute(*_read_texture(*inputs))


@_backward_op("texture", _TEXTURE)
def _texture_backward(wants: Any, grads: Any, *inputs: Any) -> list[Tensor]:
    *saved, plan = _read_texture(*inputs)
    results = _gradients(Texture, saved, wants[:6], grads, plan=plan)
    if wants[1]:  # it lies behind the texture's in one buffer, and an op's results may not share one
        results[wants[0]] = results[wants[0]].clone()
    return results


@traced_form(texture)
def _traced_texture(
    tex: Tensor,
    uv: Tensor,
    uv_da: Tensor | None = None,
    mip_level_bias: Tensor | None = None,
    mip: Any = None,
    filter_mode: str = "auto",
    boundary_mode: str = "wrap",
    max_mip_level: int | None = None,
) -> Tensor:
    uv_da, bias, modes, max_level = read_modes(uv_da, mip_level_bias, filter_mode, boundary_mode, max_mip_level)
    tex, cube, mips, levels_follow = _single(tex), modes[1] == "CUBE", None, True
    if mip is not None and "MIPMAP" in modes[0]:
        mips, max_level, levels_follow = read_mip(mip, tex, cube, max_level)
    elif max_level:
        mips = torch.ops.any3d.build_mip(tex.detach(), cube, max_level)
    return torch.ops.any3d.texture(
        tex, mips, _single(uv), _single(uv_da), _single(bias), *modes, max_level, levels_follow
    )


@_op(
    "build_topology",
    "(Tensor tri) -> Tensor",
    lambda tri: tri.new_empty(table_sizes(tri.shape[0])[1], dtype=torch.int32),
)
def _build_topology(tri: Tensor) -> Tensor:
    return index_edges(
        triangles("build_topology", tri, None), count_triangles("build_topology", tri.shape), tri.device
    ).table


@traced_form(build_topology)
def _traced_build_topology(tri: Tensor) -> Topology:
    return Topology(tri.shape[0], table_sizes(tri.shape[0])[0], torch.ops.any3d.build_topology(tri))


_ANTIALIAS = "Tensor color, Tensor pos, Tensor rast, Tensor tri, Tensor? table, float boost"


def _fake_antialias(color: Tensor, pos: Tensor, rast: Tensor, *rest: Any) -> Any:
    return color.new_empty(color.shape), color.new_empty(image_shape("antialias", rast.shape), dtype=torch.uint8)


def _read_antialias(color: Tensor, pos: Tensor, rast: Tensor, tri: Tensor) -> tuple[Any, ...]:
    tensors = (
        *_ready("antialias", color.device, color=color, rast=rast, pos=pos),
        triangles("antialias", tri, color.device),
    )
    return *tensors, plan_antialias(color.device, *_shapes(*tensors))


@_op("antialias", f"({_ANTIALIAS}) -> (Tensor, Tensor)", _fake_antialias)
def _antialias(color: Tensor, pos: Tensor, rast: Tensor, tri: Tensor, table: Tensor | None, boost: float) -> Any:
    color, rast, pos, tri, plan = _read_antialias(color, pos, rast, tri)
    count, (buckets, length) = len(tri), table_sizes(len(tri))
    if table is not None and (table.shape, table.dtype, table.device) != ((length,), torch.int32, plan.device):
        raise ValueError("antialias: table must come from build_topology, for tri")
    topology = index_edges(tri, count, plan.device) if table is None else Topology(count, buckets, aligned(table))
    blends = empty(*rast.shape[:3], dtype=torch.uint8, device=plan.device)
    return Antialias.compute(color, pos, (rast, tri, topology), plan, boost, blends), blends


@_backward_op("antialias", f"{_ANTIALIAS}, Tensor blends")
def _antialias_backward(wants: Any, grads: Any, *inputs: Any) -> list[Tensor]:
    (*saved, plan), (_, boost, blends) = _read_antialias(*inputs[:4]), inputs[4:]
    results = _gradients(Antialias, (*saved, blends), wants[:5], grads, call=(plan, boost))
    return [*results, torch.zeros_like(saved[1])] if wants[2] else results


@traced_form(antialias)
def _traced_antialias(
    color: Tensor, rast: Tensor, pos: Tensor, tri: Tensor, topology: Any = None, pos_gradient_boost: float = 1.0
) -> Tensor:
    table = None if topology is None else check_topology(topology, tri).table
    return torch.ops.any3d.antialias(
        _single(color), _single(pos), _single(rast.detach()), tri, table, float(pos_gradient_boost)
    )[0]


_link(_rasterize, _rasterize_backward, 2, slice(1))
_link(_interpolate, _interpolate_backward, 2, slice(0))
_link(_texture, _texture_backward, 1, slice(0))
_link(_antialias, _antialias_backward, 1, slice(1, 2))
