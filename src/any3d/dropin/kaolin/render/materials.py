"""Physically based materials."""

from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor

from any3d.op.arguments import shape_error

from .._holder import Holder

_CHANNEL_COUNTS = 1, 3, 4


@dataclass(eq=False, repr=False)
class PBRMaterial(Holder):
    """Colours become [3] tensors, and other values [1]. Textures are [height, width, channels] or channels first."""

    diffuse_color: Any = None
    roughness_value: Any = None
    metallic_value: Any = None
    clearcoat_value: Any = None
    clearcoat_roughness_value: Any = None
    opacity_value: Any = None
    opacity_threshold: Any = None
    ior_value: Any = None
    specular_color: Any = None
    displacement_value: Any = None
    transmittance_value: Any = None
    diffuse_texture: Tensor | None = None
    roughness_texture: Tensor | None = None
    metallic_texture: Tensor | None = None
    clearcoat_texture: Tensor | None = None
    clearcoat_roughness_texture: Tensor | None = None
    opacity_texture: Tensor | None = None
    ior_texture: Tensor | None = None
    specular_texture: Tensor | None = None
    normals_texture: Tensor | None = None
    displacement_texture: Tensor | None = None
    transmittance_texture: Tensor | None = None
    is_specular_workflow: bool = False
    material_name: str = ""

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)[:-2] if getattr(self, field.name) is not None):
            value = getattr(self, name)
            if name.endswith("_texture"):
                if value.ndim != 3:
                    raise shape_error("PBRMaterial", name, "[height, width, channels]", value)
                continue
            value, size = torch.as_tensor(value).float().flatten(), 3 if name.endswith("_color") else 1
            if len(value) not in (1, size):
                raise shape_error("PBRMaterial", name, f"[{size}]", value)
            setattr(self, name, value if len(value) == size else value.repeat(size))

    def hwc(self) -> "PBRMaterial":
        return self._mapped(lambda t: t.permute(1, 2, 0) if t.ndim == 3 and t.shape[2] not in _CHANNEL_COUNTS else t)

    def chw(self) -> "PBRMaterial":
        return self.hwc()._mapped(lambda t: t.permute(2, 0, 1) if t.ndim == 3 else t)

    def contiguous(self) -> "PBRMaterial":
        return self._mapped(Tensor.contiguous)
