"""nvdiffrec's train.py on its own Spot: both passes, and the exported mesh."""

import json
import os

import cv2
import imageio
import numpy as np
from driving import ON_GPU, start
from stand_ins import check_mesh, run_script

args = start()
os.chdir(args.out)
if not os.path.exists("data"):
    os.symlink(args.checkout / "data", "data")
from render import light

# imageio would download FreeImage to read and write these.
imageio.imread = lambda path, read=imageio.v2.imread: cv2.imread(path, -1) if path.endswith(".hdr") else read(path)
light.util.save_image_raw = cv2.imwrite
cv2.imwrite("sky.hdr", np.linspace(2, 0.2, 32, dtype=np.float32)[:, None, None] * np.ones((64, 3), np.float32))
size, steps = (512, 100) if ON_GPU else (64, 40)
if not ON_GPU:
    make = light.create_trainable_env_rnd
    light.create_trainable_env_rnd = lambda _, **options: make(64, **options)
    convert = light.util.latlong_to_cubemap
    light.util.latlong_to_cubemap = lambda picture, _: convert(picture, [64, 64])
config = {"ref_mesh": "data/spot/spot.obj", "envmap": "sky.hdr", "random_textures": True, "iter": steps, "batch": 2}
config |= {"texture_res": [2 * size] * 2, "train_res": [size] * 2, "dmtet_grid": 64 if ON_GPU else 32}
config |= {"learning_rate": [0.03, 0.003], "background": "white", "validate": False, "out_dir": "spot"}
with open("spot.json", "w") as file:
    json.dump(config, file)

from render import renderutils

losses, measure = [], renderutils.image_loss
renderutils.image_loss = lambda *given, **named: losses.append(measure(*given, **named)) or losses[-1]
run_script(args.checkout / "train.py", "--config", "spot.json")
first, last = (np.mean([each.item() for each in part]) for part in (losses[:8], losses[-8:]))
print(f"== the image loss falls from {first:.4f} to {last:.4f}")
assert last < 0.8 * first
check_mesh("out/spot/mesh/mesh.obj", is_textured=True)
