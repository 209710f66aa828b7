"""Reading a weight as any version of spconv saved it. K is the output channel, C the input channel, RS the kernel."""

import math
import threading

from torch import Tensor

from .. import constants

_LAYOUTS = "KRSC", "RSCK", "RSKC"
_SWITCH = "SPCONV_SAVED_WEIGHT_LAYOUT"


class _Evidence(threading.local):
    """The last old layout that a shape has given away, and the call of `load_state_dict` in which it did."""

    load: object = None
    layout = ""


_evidence = _Evidence()


def as_krsc(saved: Tensor, shape: tuple[int, ...], pointwise: bool, load: object) -> Tensor:
    """`saved` for a weight of `shape`, or as it is if no layout fits. `load` is the same for all layers of one load."""
    outputs, *kernel, inputs = shape
    if (chosen := constants.SAVED_WEIGHT_LAYOUT) not in ("", *_LAYOUTS):
        raise ValueError(f"{_SWITCH} must be one of {', '.join(_LAYOUTS)}, got {chosen!r}")
    shapes = dict(zip(_LAYOUTS, (shape, (*kernel, inputs, outputs), (*kernel, outputs, inputs)), strict=True))
    fitting = [layout for layout in _LAYOUTS if saved.shape == shapes[layout]]
    native = [(math.prod(kernel), inputs, outputs), *([(inputs, outputs)] if math.prod(kernel) == 1 else [])]
    if not fitting and saved.shape in native:  # the ROCm fork's: RSCK with the kernel flattened
        fitting = ["RSCK"]
    if not fitting:
        return saved
    if pointwise:  # every version reads this layer's memory as [in, out], whatever shape it gives it
        return saved.reshape(shape)

    if len(fitting) == 1 and fitting != ["KRSC"]:
        _evidence.load, _evidence.layout = load, fitting[0]
    layout = chosen if chosen in fitting else fitting[0]
    if fitting == ["RSCK", "RSKC"] and chosen not in fitting:
        if _evidence.load is not load:
            raise ValueError(
                f"a weight of shape {list(saved.shape)} may be RSCK, from spconv 1.x, or RSKC, from 2.0 or 2.1. "
                f"Say which with {_SWITCH} or spconv.constants.SAVED_WEIGHT_LAYOUT"
            )
        layout = _evidence.layout
    if layout == "KRSC":
        return saved
    return saved.reshape(shapes[layout]).movedim(-1 if layout == "RSCK" else -2, 0).contiguous()
