"""Adam (Kingma and Ba, 2015) for all of a scene's tensors in one launch."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d.op import Input, Op, floats, op
from any3d.op.arguments import shape_error
from any3d.runtime import Program, aligned
from any3d.runtime.memory import upload

_KERNELS = Program(Path(__file__).with_suffix(".hip"))
_OP = "adam"
_RUN, _SLOTS = 4, 6


class Adam(torch.optim.Optimizer):
    """`torch.optim.Adam` for float32 tensors on one device, with one launch for every six. A step can be captured.

    Each parameter's state has `exp_avg` and `exp_avg_sq`, whose rows a trainer edits when it densifies. All share one
    count of the steps, which is kept on the device as `step` in the first group.

    Args:
        decay: A group's rate is `lr` times this for each step so far. Unlike a scheduler, it also works in a replay.
    """

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-15,
        decay: float = 1.0,
    ) -> None:
        if not (lr >= 0 and eps >= 0 and decay > 0 and 0 <= min(betas) <= max(betas) < 1):
            raise ValueError(
                "Adam: lr and eps must be at least 0, decay above 0, and betas from 0 to below 1; "
                f"got {lr}, {eps}, {decay} and {betas}"
            )
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "decay": decay})

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """The state is made at once, since `capture` undoes its trial steps only on tensors that were there before."""
        super().add_param_group(param_group)
        for param in self.param_groups[-1]["params"]:
            moments_of(self, param)
            self.param_groups[0].setdefault("step", torch.zeros((), device=param.device))

    def step(self, closure: Any = None, *, visible: Tensor | None = None) -> Any:
        """With `visible`, a bool [N], only those rows of each parameter and of its moments change."""
        loss = None if closure is None else closure()
        batches: dict[tuple[float, ...], list[Stepped]] = {}
        for group in self.param_groups:
            for param in group["params"]:
                if param.grad is not None:
                    stepped = Stepped(param, param.grad, *moments_of(self, param), group["lr"], group["decay"])
                    batches.setdefault((*group["betas"], group["eps"]), []).append(stepped)
        if batches:
            first, device = self.param_groups[0], next(iter(batches.values()))[0].param.device
            first["step"] = steps = first["step"].to(device)
            steps += 1
            for (beta1, beta2, epsilon), batch in batches.items():
                adam(batch, visible, steps, beta1, beta2, epsilon)
        return loss


class Stepped(NamedTuple):
    param: Tensor
    grad: Tensor
    mean: Tensor
    square: Tensor
    rate: float
    decay: float = 1.0


def moments_of(optimiser: torch.optim.Optimizer, param: Tensor) -> tuple[Tensor, Tensor]:
    if "exp_avg" not in (state := optimiser.state[param]):
        state.update(exp_avg=torch.zeros_like(param), exp_avg_sq=torch.zeros_like(param))
    return state["exp_avg"], state["exp_avg_sq"]


def adam(
    batch: Sequence[Stepped], visible: Tensor | None, steps: Tensor | None, beta1: float, beta2: float, epsilon: float
) -> None:
    """One step in place. Without `steps`, which counts this one too, no bias is corrected."""
    for start in range(0, len(batch), _SLOTS):
        tensors: list[Tensor | None] = []
        rates: list[float] = []
        for param, grad, mean, square, rate, decay in batch[start : start + _SLOTS]:
            tensors += param.detach(), grad, mean, square
            rates += float(rate), math.log(decay)
        tensors += [None] * (4 * _SLOTS - len(tensors))
        rates += [0.0] * (2 * _SLOTS - len(rates))
        AdamStep.call(*tensors, visible, steps, *rates, 1 - float(beta1), 1 - float(beta2), float(epsilon))


def _slot(number: int) -> dict[str, Input]:
    written = Input(f"*shape{number}", (torch.float32,), is_raw=True, is_written=True)
    specs = {"param": written, "grad": floats(written.shape), "mean": written, "square": written}
    return {f"{name}{number}": spec.optional if number else spec for name, spec in specs.items()}


_TENSORS = {name: spec for number in range(_SLOTS) for name, spec in _slot(number).items()}
_WRITTEN = [place for place, spec in enumerate(_TENSORS.values()) if spec.is_written]
_RATES = {f"{name}{number}": 0.0 for number in range(_SLOTS) for name in ("rate", "log_decay")}


@op(
    _OP,
    **_TENSORS,
    visible=Input("*rows", (torch.bool,)).optional,
    steps=floats("").optional,
    **_RATES,
    forgets_mean=0.1,
    forgets_square=0.001,
    epsilon=1e-15,
    returns={},
)
class AdamStep(Op):
    def measure(self) -> None:
        self.filled = [self.shapes[name] for name in _TENSORS if name.startswith("param") and name in self.shapes]
        if self.shapes.keys() - {"visible", "steps"} != {*list(_TENSORS)[: 4 * len(self.filled)]}:
            raise ValueError(f"{_OP}: the slots must be filled in order, each with all four of its tensors")
        for shape in self.filled if "visible" in self.shapes else ():
            if self.rows != shape[:1]:
                raise shape_error(_OP, "visible", str(list(shape[:1])), self.rows)

    def plan(self) -> None:
        kernel, extents, blocks = _KERNELS.kernel(_OP, self.device), [], 0
        for shape in [*self.filled, *[torch.Size([0])] * (_SLOTS - len(self.filled))]:
            extents.append([blocks, shape.numel(), shape[1:].numel()])
            blocks += -(-shape.numel() // (_RUN * kernel.block))
        self.layout = upload(torch.tensor(extents, device="cpu"), self.device)
        self.step = kernel.bind(blocks * kernel.block)

    def forward(self, *inputs: Any) -> None:
        arguments = list(inputs)
        places = _WRITTEN[: 3 * len(self.filled)]
        for place in places:
            arguments[place] = aligned(inputs[place])
        self.step(*arguments, self.layout)
        for place in places:
            if arguments[place] is inputs[place]:
                torch.autograd.graph.increment_version(inputs[place])
            else:
                inputs[place].copy_(arguments[place])
