"""How a training step's time and memory grow with its work, up to ten times the largest reference scenes.

python benchmarks/scaling.py
"""

import sys
from pathlib import Path

from workloads import median_ms, peak_megabytes

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from stress.steps import STEPS

LARGEST = {
    "mesh": (116_500, "33.6 M triangles at 8192 x 8192"),
    "splat": (100_000, "20 M Gaussians at 7589 x 7589"),
    "sparse": (36_000, "7.1 M voxels"),
}

if __name__ == "__main__":
    for family, (size, scene) in LARGEST.items():
        for label, step in (("a tenth", STEPS[family]("cuda", size // 10)), (scene, STEPS[family]("cuda", size))):
            print(f"{family:8}{label:34}{median_ms(step, 'cuda'):10.2f} ms{peak_megabytes(step):10.0f} MB", flush=True)
