"""Models and their textures, as editors save them."""

import re
from pathlib import Path

import numpy as np
from PIL import Image

from any3d.text import decode_text

_TEXTURE_OPTIONS = re.compile(r"^(-[a-z]+\s+(([-+.\d]+|on|off|[rgbmlz])\s+)+)+")  # such as "-bm 1.0 " before a name


def obj_statements(data: bytes) -> str:
    """The text of an OBJ or MTL file without comments, continued lines and indentation."""
    text = decode_text(data).replace("\\\n", " ").replace("\t", " ")
    text = re.sub(r"(?m)^ *(\S+) +", r"\1 ", re.sub(r"(?m)(?:^| )#.*", "", text))
    if comma := re.search(r"(?m)^v[tn]? .*\d,\d.*", text):
        raise ValueError(f"numbers must have decimal points, not commas: {comma[0]!r}")
    return text


def find_named_file(folder: Path, name: str) -> Path | None:
    """A file that a model names. Names written on Windows have backslashes, drive letters and any letter case."""
    wanted = folder / _TEXTURE_OPTIONS.sub("", name.strip()).strip('"').replace("\\", "/")
    candidates = [wanted]
    for place in (wanted.parent, folder):
        if place.is_dir():
            candidates += sorted(path for path in place.iterdir() if path.name.lower() == wanted.name.lower())
    return next((path for path in candidates if path.is_file()), None)


def pixels(image: Image.Image, mode: str = "RGB") -> np.ndarray:
    """[height, width, channels] bytes, top row first."""
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip instead of scaling
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.array(image.convert(mode))
