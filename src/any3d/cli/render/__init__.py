"""`any3d render`: a picture or a turntable of a model."""

import argparse
import io
import math
import re
import sys
from pathlib import Path

import torch
from PIL import Image, ImageColor
from tqdm import tqdm

from any3d.cli.options import add_device_option
from any3d.cli.output import check_is_no_input, explaining_bad_input, publish
from any3d.cli.render.camera import UP_AXES, Camera
from any3d.cli.render.mesh_view import MeshView
from any3d.cli.render.splat_view import SplatView
from any3d.errors import CommandError
from any3d.io import Texture, holds_gaussians, read_model
from any3d.io.images import open_image

_FRAME_MILLISECONDS = 60
_MAX_SIDE = 8192
_MOST_PIXELS = 2**30


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a mesh such as OBJ, GLB, glTF or PLY, or a file of Gaussians")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the picture to write, such as out.png")
    parser.add_argument("--turntable", action="store_true", help="write a GIF of one full turn")
    parser.add_argument("--frames", type=_frames, default=48, help="of the turntable (default: %(default)s)")
    parser.add_argument("--size", type=_size, default="512", help="pixels, as N or WIDTHxHEIGHT (default: %(default)s)")
    parser.add_argument("--azimuth", type=_angle, default=30.0, help="degrees around the model (default: %(default)s)")
    parser.add_argument("--elevation", type=_angle, default=15.0, help="degrees above it (default: %(default)s)")
    parser.add_argument("--up", choices=UP_AXES, default="y", help="the upward axis, such as --up=-y (default: y)")
    parser.add_argument("--texture", type=Path, help="an image to use in place of the model's own textures")
    parser.add_argument("--background", type=_color, default="white", help="a colour name or #rrggbb (default: white)")
    add_device_option(parser)


def main(args: argparse.Namespace) -> int:
    file_format = _output_format(args.output, args.turntable)
    check_is_no_input(args.output, [args.model, args.texture])
    if args.turntable and (total := args.frames * math.prod(args.size)) > _MOST_PIXELS:
        raise CommandError(
            f"a turntable has at most {_MOST_PIXELS:,} pixels in all, got {total:,}; lower --size or --frames"
        )
    with explaining_bad_input():
        view = _open(args.model, args.texture, args.output, args.device)
    background = torch.tensor(args.background, device=args.device) / 255

    turns = [i / args.frames for i in range(args.frames if args.turntable else 1)]
    frames, (width, height) = [], args.size
    for turn in tqdm(turns, desc="rendering", unit="frame", disable=not args.turntable):
        camera = Camera(width, height, math.radians(args.azimuth + 360 * turn), math.radians(args.elevation), args.up)
        frame, top = Image.new("RGB", args.size), 0
        for strip in view.strips(camera, background):
            frame.paste(Image.fromarray((strip.clamp(0, 1) * 255).round().byte().cpu().numpy()), (0, top))
            top += len(strip)
        frames.append(frame)

    encoded = io.BytesIO()
    animation = {"save_all": True, "append_images": frames[1:], "duration": _FRAME_MILLISECONDS, "loop": 0}
    try:
        frames[0].save(encoded, file_format, **(animation if args.turntable else {}))
    except (OSError, ValueError) as error:
        raise CommandError(f"cannot write {args.output}: {error}") from None
    publish(args.output, encoded.getvalue())
    print(f"wrote {args.output}")
    return 0


def _open(model: Path, texture: Path | None, output: Path, device: torch.device) -> MeshView | SplatView:
    if not holds_gaussians(model):
        parts, files, warnings = read_model(
            model, None if texture is None else Texture(open_image(texture.read_bytes(), str(texture)))
        )
        check_is_no_input(output, files)
        for warning in warnings:
            print(f"any3d render: warning: {warning}", file=sys.stderr)
        return MeshView(parts, device)
    if texture is not None:
        raise CommandError(f"--texture needs a mesh, and {model} holds Gaussians")
    return SplatView(model, device)


def _output_format(path: Path, animated: bool) -> str:
    file_format = Image.registered_extensions().get(path.suffix.lower())
    if animated and file_format not in ("GIF", "PNG", "WEBP"):
        raise CommandError(f"a turntable's name must end in .gif, .png or .webp, got {path}")
    if file_format not in Image.SAVE:
        raise CommandError(f"the output's name must end in a picture format such as .png or .jpg, got {path}")
    return file_format


def _size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)(?:[xX](\d+))?", text)
    width, height = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not (0 < width <= _MAX_SIDE and 0 < height <= _MAX_SIDE):
        raise argparse.ArgumentTypeError(f"expected N or WIDTHxHEIGHT, each from 1 to {_MAX_SIDE}, got {text!r}")
    return width, height


def _frames(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, got {text!r}")
    return int(text)


def _angle(text: str) -> float:
    try:
        if math.isfinite(degrees := float(text)):
            return degrees
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number of degrees, got {text!r}")


def _color(text: str) -> tuple[int, ...]:
    try:
        return ImageColor.getrgb(text)[:3]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a colour name or #rrggbb, got {text!r}") from None
