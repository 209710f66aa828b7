"""EmbodiedGen's gsplat_trainer, on views of Spot in place of a room."""

import json
import subprocess
import sys

import numpy as np
import torch
from driving import start
from photographs import LENS, SIZE, STEPS, check_gain, give_lpips_random_weights, photograph

args = start()
give_lpips_random_weights(args.out)
views, pictures, points, colours = photograph(args.data)
shared = {"K": LENS.numpy(), "image_h": SIZE, "image_w": SIZE}
poses = np.linalg.inv(views) * np.float32([1, -1, -1, 1])
frames = [shared | {"camtoworld": poses[n], "image": pictures[n], "image_id": n} for n in range(len(views))]
torch.save({"train": frames, "eval": frames[:4], "points": points, "points_rgb": colours}, args.out / "gs_data.pt")
options = f"-m embodied_gen.trainer.gsplat_trainer default --max-steps {STEPS} --eval-steps 1 {STEPS}".split()
subprocess.run(
    [sys.executable, *options, "--data-dir", args.out, "--result-dir", args.out], cwd=args.checkout, check=True
)
results = (args.out / f"stats/val_step{step:04}.json" for step in (0, STEPS - 1))
check_gain("scene", *(json.loads(path.read_text())["psnr"] for path in results))
