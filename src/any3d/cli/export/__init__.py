"""`any3d export`: a heavy, messy mesh becomes a clean, light, textured GLB."""

import argparse
import contextlib
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from any3d import surface
from any3d.cli.export import measure
from any3d.cli.export.glb import encode_glb, is_worth_storing
from any3d.cli.export.lighten import lighten
from any3d.cli.export.source import Source
from any3d.cli.options import add_device_option, whole_number
from any3d.cli.output import check_is_no_input, explaining_bad_input, publish
from any3d.errors import CommandError
from any3d.io import holds_gaussians, read_model
from any3d.surface.inputs import MOST_FACES
from any3d.surface.normals import shading_normals

_STAGES = 6
_LARGEST_TEXTURE = 8192


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a mesh such as OBJ, GLB, glTF, PLY or STL")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the file to write, such as out.glb")
    faces, side = whole_number(4, MOST_FACES), whole_number(16, _LARGEST_TEXTURE)
    parser.add_argument("--faces", type=faces, default=50_000, metavar="N", help="at most (default: %(default)s)")
    parser.add_argument("--texture", type=side, default=1024, metavar="S", help="its side (default: %(default)s)")
    parser.add_argument("--remesh", action="store_true", help="wrap the model in a new, closed surface first")
    add_device_option(parser)


def main(args: argparse.Namespace) -> int:
    if args.output.suffix.lower() != ".glb" or args.output.is_dir():
        raise CommandError(f"the output must be a file whose name ends in .glb, got {args.output}")
    check_is_no_input(args.output, [args.model])
    if holds_gaussians(args.model):
        raise CommandError(f"{args.model} holds Gaussians, and only a mesh can be exported")
    bar = tqdm(total=_STAGES, leave=False, disable=None, bar_format="{desc} {bar:20} {n}/{total} {elapsed}")
    try:
        with bar:
            _export(args, bar)
    except torch.OutOfMemoryError:
        raise CommandError(f"{args.device} is out of memory; try a smaller --texture, or --device cpu") from None
    return 0


def _export(args: argparse.Namespace, bar: tqdm) -> None:
    with _stage(bar, "read", args.device) as notes, explaining_bad_input():
        model = read_model(args.model)
        check_is_no_input(args.output, model.files)
        source = Source(model.parts, args.device)
        notes += [_counts(source.surface), *model.warnings]
        del model

    with _stage(bar, "simplify", args.device) as notes:
        light, is_double_sided = lighten(source.surface, args.faces, args.texture, args.remesh)
        if not len(light.faces):
            raise CommandError(f"{args.model} has no triangle with an area")
        notes.append(_counts(light))
        if len(light.faces) > args.faces:
            notes.append(f"its holes and handles leave no way to get down to {args.faces:,} faces; try --remesh")

    with _stage(bar, "unwrap", args.device) as notes:
        creased = surface.split_creases(*light)
        cut = surface.unwrap(*creased, args.texture)
        normals, used = shading_normals(*creased)[cut.sources], measure.used_share(cut)
        notes.append(f"{int(cut.charts.max()) + 1:,} charts on {used:.0%} of {args.texture} x {args.texture} texels")

    with _stage(bar, "bake", args.device) as notes:
        gaps = measure.distances(light, source.surface)
        with explaining_bad_input():  # textures are decoded only now
            paint, source_normals = source.paints(used * args.texture**2)
        options: dict[str, Any] = {
            "source_normals": source_normals,
            "samples": 2,
            "lift": 2 * float(gaps.quantile(0.99)),
        }
        baked = surface.bake(*cut[:3], source.surface, paint, args.texture, normals=normals, **options)
        notes.append(", ".join(name.replace("_", " ") for name, is_kept in is_worth_storing(baked).items() if is_kept))

    with _stage(bar, "measure", args.device) as notes:
        gaps = torch.cat([gaps, measure.distances(source.surface, light)]) / measure.diagonal(source.surface)
        notes.append(
            f"distance {float(gaps.mean()):.4%} of the diagonal on average and {float(gaps.max()):.3%} at most; "
            f"colour {measure.color_psnr(source.surface, paint, cut, baked.values):.1f} dB"
        )

    with _stage(bar, "write", args.device) as notes:
        data = encode_glb(cut, normals, baked, source, is_double_sided)
        publish(args.output, data)
        notes.append(f"{args.output}, {len(data) / 1e6:.1f} MB")


@contextlib.contextmanager
def _stage(bar: tqdm, name: str, device: torch.device) -> Iterator[list[str]]:
    """Prints the first note beside the stage's time. The others are warnings."""
    bar.set_description_str(name)
    notes: list[str] = []
    start = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        yield notes
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    bar.write(f"{name:9}{time.perf_counter() - start:6.1f} s  {notes[0]}")
    for warning in [*notes[1:], *(str(each.message) for each in caught)]:
        bar.write(f"any3d export: warning: {warning}", file=sys.stderr)
    bar.update()


def _counts(mesh: surface.Surface) -> str:
    uses = surface.edges(mesh.faces)[1]
    return (
        f"{len(mesh.faces):,} faces, {int((uses == 1).sum()):,} open and {int((uses > 2).sum()):,} non-manifold edges"
    )
