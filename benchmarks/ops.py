"""A row for every op: the time of its small case, which is mostly the host's. Then `knn_points` on large clouds.

python benchmarks/ops.py [--device cuda] [PATTERN ...]
"""

import argparse
import fnmatch
import functools
import sys
from pathlib import Path

import torch
from workloads import median_ms

from any3d import points

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from op.calls import CASES, as_function


def step(function, tensors):
    leaves = [tensor for tensor in tensors if tensor.requires_grad]
    outputs = [output for output in function(*tensors) if output.requires_grad]
    if outputs:
        torch.autograd.grad(outputs, leaves, [output.detach() for output in outputs], allow_unused=True)


def rows(device):
    for name in CASES:
        yield name, functools.partial(step, *as_function(name, device))
    for count in 10_000, 100_000, 1_000_000:
        clouds = [torch.rand(1, count, 3, device=device) for _ in range(2)]
        yield f"knn_points, {count:,} in each cloud", functools.partial(points.knn_points, *clouds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()
    torch.autograd.set_multithreading_enabled(False)
    for name, call in rows(torch.empty(0, device=args.device).device):
        if any(fnmatch.fnmatch(name, pattern) for pattern in args.patterns):
            print(f"{name:40}{median_ms(call, args.device):10.3f} ms", flush=True)
