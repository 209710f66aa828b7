"""The materials that trimesh has read, in glTF's terms."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import trimesh
from PIL import Image

from any3d.errors import CommandError
from any3d.files import pixels

PLAIN_COLOR = (0.82, 0.8, 0.76, 1.0)
_WHITE = (1.0, 1.0, 1.0, 1.0)
_MTL_KEYS = "d", "ke", "pm", "pr", "map_d", "map_ke", "norm"
_SLOTS = "baseColor", "metallicRoughness", "normal", "emissive", "occlusion"


class Material(NamedTuple):
    """Colours are sRGB from 0 to 1. Each factor multiplies its texture."""

    textures: dict[str, Image.Image]
    """By glTF's names, less "Texture": "baseColor", "metallicRoughness", "normal", "emissive" and "occlusion"."""
    color: tuple[float, ...] = _WHITE
    metallic: float = 0.0
    roughness: float = 0.8
    emission: tuple[float, ...] = (0.0, 0.0, 0.0)
    alpha_mode: str = "OPAQUE"
    alpha_cutoff: float = 0.5
    is_double_sided: bool = False


def to_srgb(linear: Any) -> Any:
    """For arrays and tensors."""
    return 12.92 * linear.clip(max=0.0031308) + 1.055 * (
        linear.clip(min=0.0031308) ** (1 / 2.4) - 0.0031308 ** (1 / 2.4)
    )


def to_linear(srgb: Any) -> Any:
    return srgb.clip(max=0.04045) / 12.92 + ((srgb.clip(min=0.04045) + 0.055) / 1.055) ** 2.4 - (0.09545 / 1.055) ** 2.4


def texture_pixels(image: Image.Image, mode: str = "RGB") -> np.ndarray:
    try:
        return pixels(image, mode)
    except OSError as error:
        raise CommandError(f"a texture is damaged: {error}") from None


def read_material(material: Any, has_uv: bool, open_image: Callable[[str], Image.Image | None]) -> Material:
    """`open_image` takes a name that an MTL file gives."""
    if isinstance(material, trimesh.visual.material.PBRMaterial):
        return _read_gltf_material(material, has_uv)
    statements = {key: " ".join(words) for key, words in material.kwargs.items() if key in _MTL_KEYS}
    maps = {key: open_image(statements[key]) for key in ("map_d", "norm", "map_ke") if has_uv and key in statements}
    textures = {slot: image for slot, key in (("normal", "norm"), ("emissive", "map_ke")) if (image := maps.get(key))}
    is_stated = not np.array_equal(material.diffuse, trimesh.visual.color.DEFAULT_COLOR)
    color = tuple(material.diffuse[:3] / 255) if is_stated else PLAIN_COLOR[:3]
    # Only an image that came from a file has a format: trimesh makes one up for a model that has none.
    if has_uv and material.image is not None and material.image.format:
        textures["baseColor"], color = material.image, _WHITE[:3]
    if mask := maps.get("map_d"):
        textures["baseColor"] = _masked(textures.get("baseColor"), mask)

    def numbers(key: str, *default: float) -> tuple[float, ...]:
        try:
            return tuple(np.resize([float(word) for word in statements[key].split()], len(default)).clip(0, 1))
        except (KeyError, ValueError):
            return default

    (alpha,), emission = numbers("d", 1), _WHITE[:3] if "emissive" in textures else numbers("ke", 0, 0, 0)
    alpha = alpha or 1.0  # some exporters write 0 for an opaque material
    mode = "BLEND" if alpha < 1 else "MASK" if mask else "OPAQUE"
    return Material(textures, (*color, alpha), numbers("pm", 0)[0], numbers("pr", 0.8)[0], emission, mode)


def _masked(color: Image.Image | None, mask: Image.Image) -> Image.Image:
    """An MTL's mask is the alpha of its picture, or the grey of one that has none."""
    alpha = Image.fromarray(texture_pixels(mask, "RGBA")[..., 3 if mask.has_transparency_data else 0])
    masked = Image.fromarray(texture_pixels(color)) if color else Image.new("RGB", mask.size, "white")
    masked.putalpha(alpha.resize(masked.size))
    return masked


def _read_gltf_material(material: Any, has_uv: bool) -> Material:
    def field(name: str, default: Any) -> Any:
        return default if getattr(material, name) is None else getattr(material, name)

    textures = {slot: image for slot in _SLOTS if has_uv and (image := field(f"{slot}Texture", None)) is not None}
    factor = field("baseColorFactor", np.full(4, 255)) / 255  # glTF's factors are linear, unlike its textures
    return Material(
        textures,
        (*to_srgb(factor[:3]), factor[3]),
        field("metallicFactor", 1.0),
        field("roughnessFactor", 1.0),
        tuple(to_srgb(field("emissiveFactor", np.zeros(3)))),
        field("alphaMode", "OPAQUE"),
        field("alphaCutoff", 0.5),
        bool(material.doubleSided),
    )
