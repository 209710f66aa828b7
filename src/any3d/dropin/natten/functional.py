"""Neighbourhood attention on [batch, *tokens, heads, size]."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from any3d import attention
from any3d.op.arguments import ALL_FLOATS, check_tensor, shape_error

# These choose and tune the original's kernels, and do not change its result.
_TUNING = {"attention_kwargs", "backend", "backward_kv_splits", "backward_use_pt_reduction", "kernel_schedule"}
_TUNING |= {"q_tile_shape", "kv_tile_shape", "backward_q_tile_shape", "backward_kv_tile_shape"}
_TUNING |= {"run_persistent_kernel", "torch_compile"}


def _for_axes(axes: int) -> Callable[..., Tensor]:
    def attend(
        query: Tensor,
        key: Tensor,
        value: Tensor,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] = 1,
        dilation: int | Sequence[int] = 1,
        is_causal: bool | Sequence[bool] | None = False,
        scale: float | None = None,
        **more: Any,
    ) -> Tensor:
        for name in more.keys() - _TUNING:
            if more[name] is not None and more[name] is not False:
                raise NotImplementedError(f"na{axes}d: any3d does not serve {name}")
        check_tensor(f"na{axes}d", "query", query, None, ALL_FLOATS)
        if query.ndim != axes + 3:
            raise shape_error(f"na{axes}d", "query", f"[batch, {', '.join('XYZ'[:axes])}, heads, size]", query)
        window: dict[str, Any] = {"dilation": dilation, "stride": stride, "causal": is_causal or False}
        return attention.attend_neighbours(query, key, value, kernel_size, **window, scale=scale)

    return attend


na1d, na2d, na3d = map(_for_axes, (1, 2, 3))
