"""glTF's materials."""

import math
from typing import Any

import numpy as np
from PIL import Image

from any3d.io.gltf.document import Document, natural, numbers
from any3d.io.images import pixels, to_linear, to_srgb
from any3d.io.model import Material, Texture

_WRAPS = {10497: "repeat", 33071: "clamp", 33648: "mirror"}
_NEAREST = 9728
_FLIP = np.array([[1.0, 0, 0], [0, -1, 1], [0, 0, 1]])  # glTF's v runs downward
_BRIGHTNESS = np.array([[0.299], [0.587], [0.114]], np.float32)
_DIELECTRIC = 0.04  # what a surface that is no metal reflects head on


def read_material(document: Document, index: int) -> Material:
    fields = document.item("materials", index)
    pbr, extensions = fields.get("pbrMetallicRoughness", {}), fields.get("extensions", {})
    glass = extensions.get("KHR_materials_transmission")
    owners = {"baseColor": pbr, "metallicRoughness": pbr, "transmission": glass or {}}
    owners |= dict.fromkeys(["normal", "emissive", "occlusion"], fields)
    *color, alpha = numbers(pbr, "baseColorFactor", [1, 1, 1, 1]).clip(0, 1)
    if (mode := fields.get("alphaMode", "OPAQUE")) not in ("OPAQUE", "MASK", "BLEND"):
        raise ValueError(f"it has the alphaMode {mode!r}")
    material = Material(
        {
            slot: texture
            for slot, owner in owners.items()
            if (texture := _texture(document, owner.get(f"{slot}Texture")))
        },
        (*to_srgb(np.array(color)).tolist(), float(alpha)),
        float(numbers(pbr, "metallicFactor", 1)),
        float(numbers(pbr, "roughnessFactor", 1)),
        tuple(to_srgb(numbers(fields, "emissiveFactor", [0, 0, 0]).clip(0, 1)).tolist()),
        mode,
        float(numbers(fields, "alphaCutoff", 0.5)),
        bool(fields.get("doubleSided")),
        float(numbers(fields.get("normalTexture", {}), "scale", 1)),
        float(numbers(fields.get("occlusionTexture", {}), "strength", 1)),
        None if glass is None else float(numbers(glass, "transmissionFactor", 0)),
        str(fields.get("name", "")),
    )
    specular = extensions.get("KHR_materials_pbrSpecularGlossiness")
    return material if specular is None else _from_specular(document, material, specular)


def _texture(document: Document, use: dict[str, Any] | None) -> Texture | None:
    if use is None:
        return None
    texture = document.item("textures", use["index"])
    sources = [each["source"] for each in (texture, *texture.get("extensions", {}).values()) if "source" in each]
    if (image := next(filter(None, map(document.image, sources)), None)) is None:
        return None
    sampler = document.item("samplers", texture["sampler"]) if "sampler" in texture else {}
    moved = use.get("extensions", {}).get("KHR_texture_transform", {})
    (x, y), (across, down) = numbers(moved, "offset", [0, 0]), numbers(moved, "scale", [1, 1])
    cos, sin = math.cos(angle := float(numbers(moved, "rotation", 0))), math.sin(angle)
    matrix = _FLIP @ [[across * cos, down * sin, x], [-across * sin, down * cos, y], [0, 0, 1]] @ _FLIP
    wraps = _WRAPS[sampler.get("wrapS", 10497)], _WRAPS[sampler.get("wrapT", 10497)]
    uv_set = natural(moved, "texCoord", natural(use, "texCoord", 0))
    return Texture(image, wraps, sampler.get("magFilter") == _NEAREST, uv_set, tuple(matrix[:2].ravel().tolist()))


def _from_specular(document: Document, material: Material, fields: dict[str, Any]) -> Material:
    """The metallic material that reflects as much, diffusely and in a mirror, as the specular-glossy one does."""
    maps = [_texture(document, fields.get(f"{name}Texture")) for name in ("diffuse", "specularGlossiness")]
    factors = (
        numbers(fields, "diffuseFactor", [1, 1, 1, 1]),
        np.append(numbers(fields, "specularFactor", [1, 1, 1]), numbers(fields, "glossinessFactor", 1)),
    )
    first = maps[0] or maps[1]
    size = first.image.size if first else (1, 1)
    diffuse, specular = (
        _linear(each, size) * factor.clip(0, 1).astype(np.float32) for each, factor in zip(maps, factors, strict=True)
    )
    color, metallic = _solve_metallic(diffuse[..., :3], specular[..., :3])
    color, roughness = np.concatenate([to_srgb(color), diffuse[..., 3:]], -1), 1 - specular[..., 3:]
    textures = {
        slot: each for slot, each in material.textures.items() if slot not in ("baseColor", "metallicRoughness")
    }
    if first is None:
        return material._replace(
            textures=textures, color=tuple(color[0, 0].tolist()), metallic=metallic.item(), roughness=roughness.item()
        )
    for slot, values in (
        ("baseColor", color),
        ("metallicRoughness", np.concatenate([0 * metallic, roughness, metallic], -1)),
    ):
        textures[slot] = first._replace(image=Image.fromarray((values.clip(0, 1) * 255 + 0.5).astype(np.uint8)))
    return material._replace(textures=textures, color=(1, 1, 1, 1), metallic=1, roughness=1)


def _linear(texture: Texture | None, size: tuple[int, int]) -> np.ndarray:
    if texture is None:
        return np.ones((size[1], size[0], 4), np.float32)
    bands = Image.fromarray(pixels(texture.image, "RGBA")).split()  # resized one by one, or alpha would darken the rest
    values = np.stack([np.asarray(band.resize(size)) for band in bands], 2) / np.float32(255)
    values[..., :3] = to_linear(values[..., :3])
    return values


def _solve_metallic(diffuse: np.ndarray, specular: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The base colour c and the share m, from the brightness of diffuse = c (1 - m) and specular = lerp(0.04, c, m)."""
    diffuse = diffuse * (1 - specular.max(-1, keepdims=True)) / (1 - _DIELECTRIC)
    matte, mirror = (np.sqrt(each**2 @ _BRIGHTNESS) for each in (diffuse, specular))
    linear, constant = matte + mirror - 2 * _DIELECTRIC, _DIELECTRIC - mirror
    root = (np.sqrt((linear**2 - 4 * _DIELECTRIC * constant).clip(min=0)) - linear) / (2 * _DIELECTRIC)
    metallic = np.where(constant > 0, 0, root).clip(0, 1)
    as_paint = diffuse / (1 - metallic).clip(min=1e-4)
    as_metal = (specular - _DIELECTRIC * (1 - metallic)) / metallic.clip(min=1e-4)
    return (as_paint + (as_metal - as_paint) * metallic**2).clip(0, 1), metallic
