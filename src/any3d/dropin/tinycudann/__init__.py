"""tiny-cuda-nn's modules, over `any3d.fields`. Their `params` have the original's layout, so checkpoints load."""

from typing import Any

import torch
from torch import Tensor

from any3d.op.arguments import ALL_FLOATS, check_tensor, shape_error

from ._encodings import Encoder, encoder_of
from ._network import Layers

__all__ = ["Encoding", "Network", "NetworkWithInputEncoding", "free_temporary_memory", "supports_jit_fusion"]


def free_temporary_memory() -> None:
    """All our memory is PyTorch's."""


def supports_jit_fusion() -> bool:
    return False


class _Module(torch.nn.Module):
    def __init__(
        self, n_input_dims: int, encoder: Encoder, layers: Layers | None, seed: int, dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.n_input_dims, self.n_output_dims = n_input_dims, layers.outputs if layers else encoder.width
        self.seed, self.dtype, self.loss_scale, self.jit_fusion = seed, dtype, 1.0, False
        self._encoder, self._layers = encoder, layers
        bounds = [*(layers.bounds() if layers else []), torch.full((encoder.size,), 1e-4, device="cpu")]
        noise = torch.rand(sum(map(len, bounds)), generator=torch.Generator().manual_seed(seed), device="cpu")
        self.params = torch.nn.Parameter(
            ((2 * noise - 1) * torch.cat(bounds)).to("cuda" if torch.cuda.is_available() else "cpu")
        )

    def forward(self, x: Tensor) -> Tensor:
        check_tensor(type(self).__name__, "x", x, None, ALL_FLOATS)
        if x.ndim != 2 or x.shape[1] != self.n_input_dims:
            raise shape_error(type(self).__name__, "x", f"[batch, {self.n_input_dims}]", x)
        weights, table = (
            self.params.split([len(self.params) - self._encoder.size, self._encoder.size])
            if self._layers
            else (self.params, self.params)
        )
        encoded = self._encoder(x.to(self.params.device, torch.float32), table)
        if self._layers:
            encoded = self._layers(self._encoder.padded(encoded, self._layers.sizes[0]), weights)
        return encoded.to(self.dtype)


class Encoding(_Module):
    def __init__(
        self, n_input_dims: int, encoding_config: dict[str, Any], seed: int = 1337, dtype: torch.dtype | None = None
    ) -> None:
        super().__init__(n_input_dims, encoder_of(n_input_dims, encoding_config), None, seed, dtype or torch.float16)
        self.encoding_config = encoding_config


class NetworkWithInputEncoding(_Module):
    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        encoding_config: dict[str, Any],
        network_config: dict[str, Any],
        seed: int = 1337,
    ) -> None:
        encoder = encoder_of(n_input_dims, encoding_config)
        super().__init__(
            n_input_dims, encoder, Layers(encoder.width, n_output_dims, network_config), seed, torch.float16
        )
        self.encoding_config, self.network_config = encoding_config, network_config


class Network(NetworkWithInputEncoding):
    def __init__(self, n_input_dims: int, n_output_dims: int, network_config: dict[str, Any], seed: int = 1337) -> None:
        super().__init__(n_input_dims, n_output_dims, {"otype": "Identity"}, network_config, seed)
