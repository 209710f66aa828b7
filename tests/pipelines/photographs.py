"""Views of Spot as a COLMAP scene, and what the drivers of trainers share."""

import os
import struct
from pathlib import Path

import numpy as np
import torch
from driving import ON_GPU, spot, views_around
from PIL import Image
from scipy.spatial.transform import Rotation

from any3d import splat

SIZE, VIEWS, POINTS, STEPS = (400, 64, 20_000, 2000) if ON_GPU else (64, 24, 1000, 150)
FOCAL = 1.4 * SIZE
LENS = torch.tensor([[FOCAL, 0, SIZE / 2], [0, FOCAL, SIZE / 2], [0, 0, 1]], device="cpu")


def photograph(data):
    """The views' matrices, their pictures as bytes, and some points of the surface with their colours."""
    discs, views = spot(data)[1], views_around(VIEWS)
    scene = discs.means, discs.quats, discs.scales, torch.ones_like(discs.means[:, 0]), discs.colors
    pictures = [splat.render(*scene, view[None], LENS[None].cuda(), SIZE, SIZE)[0][0] for view in views]
    found = views, (torch.stack(pictures).clamp(0, 1) * 255).byte(), discs.means[:POINTS], discs.colors[:POINTS] * 255
    return [each.cpu().numpy() for each in found]


def write_colmap(folder, data):
    """An existing scene is kept, so that a run on the original libraries can use the same one."""
    if (model := folder / "sparse/0").exists():
        return folder
    views, pictures, points, colours = photograph(data)
    model.mkdir(parents=True)
    (folder / "images").mkdir()
    (model / "cameras.bin").write_bytes(struct.pack("<QiiQQ4d", 1, 1, 1, SIZE, SIZE, FOCAL, FOCAL, SIZE / 2, SIZE / 2))
    records = [struct.pack("<Q", len(views))]
    for number, (view, picture) in enumerate(zip(views, pictures, strict=True), 1):
        Image.fromarray(picture).save(folder / f"images/{number:03}.png")
        turn = np.roll(Rotation.from_matrix(view[:3, :3]).as_quat(), 1)
        records.append(struct.pack("<i7di8sQ", number, *turn, *view[:3, 3], 1, b"%03d.png" % number, 0))
    (model / "images.bin").write_bytes(b"".join(records))
    rows = enumerate(zip(points, colours.astype(np.uint8), strict=True), 1)
    records = [struct.pack("<Q3d3BdQii", number, *place, *colour, 0, 1, 1, 0) for number, (place, colour) in rows]
    (model / "points3D.bin").write_bytes(struct.pack("<Q", len(points)) + b"".join(records))
    return folder


def give_lpips_random_weights(out):
    import torchvision

    os.environ["TORCH_HOME"] = str(out)
    name = Path(torchvision.models.AlexNet_Weights.DEFAULT.url).name
    (folder := out / "hub/checkpoints").mkdir(parents=True, exist_ok=True)
    torch.save(torchvision.models.alexnet().state_dict(), folder / name)


def check_gain(name, first, last, least=2.0):
    print(f"== {name}: from {first:.2f} dB to {last:.2f} dB", flush=True)
    assert last > first + least
