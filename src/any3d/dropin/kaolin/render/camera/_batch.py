"""What extrinsics and intrinsics share: one row of parameters for each camera."""

from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from ..._holder import Holder

_Self = TypeVar("_Self", bound="Batch")


class Batch(Holder):
    params: Tensor

    def __len__(self) -> int:
        return len(self.params)

    def __getitem__(self: _Self, item: Any) -> _Self:
        return self._mapped(lambda params: params[item].reshape(-1, params.shape[1]))

    @classmethod
    def cat(cls: type[_Self], cameras: Sequence[_Self]) -> _Self:
        """What is not in the parameters, such as the image's size, is the first one's."""
        return cameras[0]._mapped(lambda _: torch.cat([camera.params for camera in cameras]))

    def parameters(self) -> Tensor:
        return self.params

    @property
    def device(self) -> torch.device:
        return self.params.device

    @property
    def dtype(self) -> torch.dtype:
        return self.params.dtype

    @property
    def requires_grad(self) -> bool:
        return self.params.requires_grad

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self.params = self._trainable() if value else self.params.detach()

    def _trainable(self) -> Tensor:
        return self.params.requires_grad_()
