"""The materials of an OBJ file."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from any3d.io.images import pixels
from any3d.io.model import PLAIN_COLOR, WHITE, Material, Texture
from any3d.io.neighbours import Neighbours
from any3d.rows import invalid_line, parse_numbers
from any3d.text import decode_text

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_OPTION = re.compile(rf"-([sot])((?:\s+{_NUMBER}){{1,3}})\s+|-(mm)((?:\s+{_NUMBER}){{1,2}})\s+|-([a-z]+)\s+(\S+)\s+")
_SLOTS = {"map_kd": "baseColor", "norm": "normal", "map_ke": "emissive"}
_READ_MAPS = {*_SLOTS, "map_d", "map_pr", "map_pm"}
_OTHER_MAPS = "bump", "disp", "decal", "refl"


class Map(NamedTuple):
    name: str
    options: dict[str, list[str]]


def statements(data: bytes) -> Iterator[tuple[str, str]]:
    """The keyword and the rest of each line of an OBJ or MTL file. A # inside a name, as in Material #25, stays."""
    for line in decode_text(data).replace("\\\n", " ").split("\n"):
        words = (re.sub(r"\s#(\s.*)?$", "", line) if "#" in line else line).split(None, 1)
        if words and words[0][0] != "#":
            yield words[0], words[1].rstrip() if len(words) > 1 else ""


def parse_map(statement: str) -> Map:
    options = {}
    while option := _OPTION.match(statement):
        key, value = filter(None, option.groups())
        options[key], statement = value.split(), statement[option.end() :]
    return Map(statement, options)


def read_materials(libraries: list[str], names: Iterable[str], neighbours: Neighbours) -> list[Material | None]:
    """None for a name that no library defines."""
    defined: dict[str, _Definition] = {}
    for library in dict.fromkeys(libraries):
        if (path := neighbours.find(library)) is None:
            neighbours.warn(neighbours.missing(library))
            continue
        current = _Definition(path, neighbours)
        for keyword, rest in statements(path.read_bytes()):
            if keyword == "newmtl":
                current = defined[rest] = _Definition(path, neighbours)
            else:
                current.add(keyword, rest)
    for name in (name for name in names if name and defined and name not in defined):
        neighbours.warn(f"{neighbours.path} uses the material {name!r}, which no MTL file of its defines")
    if list(names) == [""] and len(defined) == 1:  # as some scanners write it, with no usemtl
        names = defined
    return [defined[name].material(name) if name in defined else None for name in names]


class _Definition:
    def __init__(self, path: Path, neighbours: Neighbours) -> None:
        self._path, self._neighbours = path, neighbours
        self._values: dict[str, str] = {}
        self._maps: dict[str, Map] = {}

    def add(self, keyword: str, rest: str) -> None:
        if not ((key := keyword.lower()).startswith("map_") or key in (*_READ_MAPS, *_OTHER_MAPS)):
            self._values[key] = rest.partition("#")[0]
        elif rest:
            self._maps[key] = parse_map(rest)
            self._neighbours.find(self._maps[key].name, self._path.parent)
            if key not in _READ_MAPS:
                self._neighbours.pass_over(keyword[:20])

    def material(self, name: str) -> Material:
        found = {key: texture for key in self._maps if key in _READ_MAPS and (texture := self._texture(key))}
        textures = {slot: found[key] for key, slot in _SLOTS.items() if key in found}
        color = WHITE[:3] if "map_kd" in found else self._numbers("kd", *PLAIN_COLOR[:3])
        emission = WHITE[:3] if "map_ke" in found else self._numbers("ke", 0, 0, 0)
        (metallic,), (roughness,) = (
            (1.0,) if f"map_{key}" in found else self._numbers(key, default)
            for key, default in (("pm", 0), ("pr", 0.8))
        )
        if "map_d" in found:
            textures["baseColor"] = _masked(found.get("map_kd"), found["map_d"])
        if "map_pr" in found or "map_pm" in found:
            textures["metallicRoughness"] = _packed(found.get("map_pr"), found.get("map_pm"))
        # Some exporters write 0 for an opaque material.
        alpha = self._numbers("d", 1 - self._numbers("tr", 0)[0])[0] or 1.0
        mode = "BLEND" if alpha < 1 else "MASK" if "map_d" in found else "OPAQUE"
        return Material(textures, (*color, alpha), metallic, roughness, emission, mode, name=name)

    def _numbers(self, key: str, *default: float) -> tuple[float, ...]:
        if not (text := self._values.get(key, "").strip()):
            return default
        if (values := parse_numbers(text)) is None or np.isnan(values).any():
            self._neighbours.warn(f"{self._path}: {invalid_line(f'{key} {text}')}")
            return default
        return tuple(np.resize(values, len(default)).clip(0, 1).tolist())

    def _texture(self, key: str) -> Texture | None:
        name, options = self._maps[key]
        if (image := self._neighbours.image(name, self._path.parent)) is None:
            return None
        (su, sv), (ou, ov) = (
            [*map(float, options.get(each, [])), rest, rest][:2] for each, rest in (("s", 1), ("o", 0))
        )
        wrap = "clamp" if options.get("clamp") == ["on"] else "repeat"
        return Texture(image, (wrap, wrap), transform=(su, 0, ou, 0, sv, ov))


def _masked(color: Texture | None, mask: Texture) -> Texture:
    """A mask is the alpha of its picture, or the grey of one that has none."""
    alpha = Image.fromarray(pixels(mask.image, "RGBA")[..., 3 if mask.image.has_transparency_data else 0])
    masked = Image.fromarray(pixels(color.image)) if color else Image.new("RGB", alpha.size, "white")
    masked.putalpha(alpha.resize(masked.size))
    return (color or mask)._replace(image=masked)


def _packed(roughness: Texture | None, metallic: Texture | None) -> Texture:
    """As glTF has them, in green and blue."""
    (first, *_) = filter(None, (roughness, metallic))
    white = Image.new("L", first.image.size, 255)
    bands = [
        Image.fromarray(pixels(each.image, "L")).resize(white.size) if each else white for each in (roughness, metallic)
    ]
    return first._replace(image=Image.merge("RGB", [white, *bands]))
