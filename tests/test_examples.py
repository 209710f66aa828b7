import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from any3d import splat

EXAMPLES = Path(__file__).parents[1] / "examples"


def run_example(name, output, *options):
    command = [sys.executable, "-m", "any3d", "run", EXAMPLES / name, "-o", output, *options]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_triangle_has_a_colour_in_each_corner(tmp_path):
    run_example("triangle.py", tmp_path / "out.png")
    image = np.asarray(Image.open(tmp_path / "out.png"))
    assert [image[y, x].argmax() for y, x in [(205, 35), (190, 215), (40, 116)]] == [0, 1, 2]
    assert not image[5, 5].any()


def test_recover_converges(tmp_path):
    start, end = map(
        float, re.findall(r"([\d.]+) dB", run_example("recover.py", tmp_path / "out.png", "--steps", "100"))
    )
    assert end > start + 8 and Image.open(tmp_path / "out.png").size == (1024, 768)


def test_fit_splats_densifies_converges_and_writes_its_gaussians(tmp_path):
    printed = run_example("fit_splats.py", tmp_path / "out.ply", "--steps", "400", "--size", "48")
    count, psnr = re.search(r"(\d+) Gaussians.*: ([\d.]+) dB", printed).groups()
    assert int(count) > 1500 and float(psnr) > 25
    assert len(splat.read_ply(tmp_path / "out.ply").means) == int(count)
