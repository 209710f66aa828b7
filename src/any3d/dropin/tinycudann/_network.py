"""A perceptron without biases. Its inputs and outputs are padded to the width of the original's matrix units."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from any3d.op.arguments import choose

_ALIGNMENTS = dict.fromkeys(["fullyfusedmlp", "megakernelmlp", "cutlassmlp", "mlp"], 16)
_SHARPNESS = 10.0
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda x: x,
    "relu": F.relu,
    "leakyrelu": F.leaky_relu,
    "silu": F.silu,
    "exponential": torch.exp,
    "sine": torch.sin,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "softplus": lambda x: F.softplus(x, _SHARPNESS),
    "squareplus": lambda x: (x + (x * x + 4 / _SHARPNESS**2).sqrt()) / 2,
}


class Layers:
    def __init__(self, inputs: int, outputs: int, config: dict[str, Any]) -> None:
        step = choose("tinycudann", "the network's otype", config.get("otype", "MLP").lower(), _ALIGNMENTS)
        hidden = [config.get("n_neurons", 128)] * config.get("n_hidden_layers", 5)
        self.outputs, self.sizes = outputs, [-(-inputs // step) * step, *hidden, -(-outputs // step) * step]
        self.activations = [config.get("activation", "ReLU").lower()] * len(hidden)
        self.activations.append(config.get("output_activation", "None").lower())
        for name in self.activations:
            choose("tinycudann", "an activation", name, _ACTIVATIONS)

    def bounds(self) -> list[Tensor]:
        """Of Xavier's uniform start, for each weight."""
        return [torch.full((a * b,), (6 / (a + b)) ** 0.5, device="cpu") for a, b in itertools.pairwise(self.sizes)]

    def __call__(self, values: Tensor, weights: Tensor) -> Tensor:
        matrices = weights.split([a * b for a, b in itertools.pairwise(self.sizes)])
        for matrix, name in zip(matrices, self.activations, strict=True):
            values = _ACTIVATIONS[name](F.linear(values, matrix.view(-1, values.shape[1])))
        return values[:, : self.outputs]
