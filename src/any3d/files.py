"""Models and their textures, as editors save them."""

import codecs
import re
from pathlib import Path

import numpy as np
from PIL import Image

_TEXTURE_OPTIONS = re.compile(r"^(-[a-z]+\s+(([-+.\d]+|on|off|[rgbmlz])\s+)+)+")  # such as "-bm 1.0 " before a name


def decode_text(data: bytes) -> str:
    """UTF-8 or UTF-16, with or without a byte-order mark, or else Windows' Western code page. Lines end in \\n."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    elif b"\0" in data[:2]:
        text = data.decode("utf-16-le" if data[0] else "utf-16-be", errors="replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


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
