"""gsplat's own trainers, each in a process of its own."""

import json
import subprocess
import sys

from driving import start
from photographs import STEPS, check_gain, give_lpips_random_weights, write_colmap

GROWTH = f"--strategy.refine-start-iter {STEPS // 5} --strategy.refine-every {STEPS // 6}"
RUNS = {
    "default": f"simple_trainer.py default {GROWTH} --disable-video",
    "mcmc": f"simple_trainer.py mcmc {GROWTH} --disable-video",
    # These Gaussians are not blurred on the screen, so they must start larger than a pixel. The trainer's
    # normalisation shears these upright cameras, and the original's unscented transform needs rigid ones.
    "unscented": f"simple_trainer.py mcmc {GROWTH} --init-scale 1 --with_ut --with_eval3d --disable-video "
    "--no-normalize-world-space",
    "surfels": f"simple_trainer_2dgs.py {GROWTH.replace('strategy.', '')} --normal-loss --dist-loss "
    f"--normal-start-iter {STEPS // 2} --dist-start-iter {STEPS // 2}",
}
args = start(list(RUNS))
scene = write_colmap(args.out / "scene", args.data)
give_lpips_random_weights(args.out)
for name in args.parts:
    options = f"{RUNS[name]} --disable-viewer --data-factor 1 --max-steps {STEPS} --eval-steps 1 {STEPS}".split()
    folders = "--data-dir", scene, "--result-dir", args.out / name
    subprocess.run([sys.executable, *options, *folders], cwd=args.checkout / "examples", check=True)
    results = (args.out / name / f"stats/val_step{step:04}.json" for step in (0, STEPS - 1))
    check_gain(name, *(json.loads(path.read_text())["psnr"] for path in results))
