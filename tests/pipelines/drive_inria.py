"""train.py of Inria's gaussian-splatting with both its optimisers, or that of 2d-gaussian-splatting."""

import re
import subprocess
import sys

from driving import start
from photographs import STEPS, check_gain, write_colmap

args = start(["default", "sparse_adam"])
scene = write_colmap(args.out / "scene", args.data)
runs = {"surfels": "--port 0 --lambda_dist 100"}
if "sparse_adam" in (args.checkout / "train.py").read_text():
    runs = {name: f"--disable_viewer --optimizer_type {name}" for name in args.parts}
for name, options in runs.items():
    options += f" --eval --iterations {STEPS} --test_iterations 1 {STEPS}"
    options += f" --densify_from_iter {STEPS // 5} --densification_interval {STEPS // 6 + 1}"
    command = [sys.executable, "train.py", "-s", scene, "-m", args.out / name, *options.split()]
    printed = subprocess.check_output(command, cwd=args.checkout, text=True)
    check_gain(name, *map(float, re.findall(r"Evaluating test: L1 \S+ PSNR (\S+)", printed)))
    assert (args.out / name / f"point_cloud/iteration_{STEPS}/point_cloud.ply").exists()
