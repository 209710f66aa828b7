"""Three of pytorch3d's tutorials, cell by cell, without their installs and downloads, and with Spot as the data."""

import json
import os
import re
import shutil
import sys

import matplotlib
import numpy as np
import tqdm
from driving import ON_GPU, spot, start

args = start(["deform", "fit", "points"])
sys.path[0] = str(args.checkout / "docs/tutorials/utils")  # pytorch3d itself is the installed one
os.chdir(args.out)
matplotlib.use("agg")
shutil.copy(args.data / "spot.obj", "dolphin.obj")
shutil.copytree(args.checkout / "docs/tutorials/data/cow_mesh", "data/cow_mesh", dirs_exist_ok=True)
os.makedirs("data/PittsburghBridge", exist_ok=True)
discs = spot(args.data)[1]
np.savez("data/PittsburghBridge/pointcloud.npz", verts=discs.means[:100_000].cpu(), rgb=discs.colors[:100_000].cpu())
sys.modules["tqdm.notebook"] = tqdm


def run(name):
    names = {"__name__": "__main__"}
    for cell in json.loads((args.checkout / f"docs/tutorials/{name}.ipynb").read_text())["cells"]:
        source = re.sub(r"(?m)^[!%].*", "", "".join(cell["source"]))
        if cell["cell_type"] == "code" and not re.search(r"need_pytorch3d|PulsarPointsRenderer\(", source):
            exec(source.replace("Niter = 2000", f"Niter = {150 if ON_GPU else 50}"), names)
    return names


def check_falls(name, losses):
    first, last = np.mean(losses[:4]), np.mean(losses[-4:])
    print(f"== {name} falls from {first:.4f} to {last:.4f}", flush=True)
    assert last < 0.8 * first


if "deform" in args.parts:
    check_falls("chamfer", run("deform_source_mesh_to_target_mesh")["chamfer_losses"])
if "fit" in args.parts:
    check_falls("silhouette", run("fit_textured_mesh")["losses"]["silhouette"]["values"])
if "points" in args.parts:
    picture = run("render_colored_points")["images"][0]
    assert picture.shape == (512, 512, 3) and picture[0, 0].tolist() == [1, 0, 0] and picture[..., 1].mean() > 0.01
