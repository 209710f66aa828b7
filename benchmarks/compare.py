"""Print time, peak memory and cold start on the reference workloads, beside whichever originals are installed.

    python benchmarks/compare.py [mesh] [fused] [splat] [sparse] [flex_gemm] [--rows 'spot*'] [--turns 2]

The sides take turns, each in a process of its own. Cold start is the import and the first call of each row of the first
scene, with every compiler's cache empty. An original that is built ahead of time has its build left out.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from workloads import ORIGINALS

WORKLOADS = Path(__file__).with_name("workloads.py")
ABSENT = {"ms": math.nan, "mb": math.nan}
# NVIDIA's and AMD's compilers keep caches of their own, which would otherwise hide most of a cold start.
CACHES = "ANY3D_CACHE", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH", "AMD_COMGR_CACHE_DIR"


def run_side(family, ours, options, folder):
    """The figures of the rows that ran, and the last line of the error if some did not."""
    figures, package = Path(folder, "figures.json"), ORIGINALS[family].partition(".")[0]
    figures.unlink(missing_ok=True)
    env = {cache: f"{folder}/{cache}" for cache in CACHES} | {"ANY3D_ONLY": ""}
    env["ANY3D_SKIP"] = "" if ours else package  # in case `any3d enable` serves it everywhere
    command = [sys.executable, *(["-m", "any3d", "run"] if ours else []), WORKLOADS, family, *options]
    result = subprocess.run([*command, "--json", figures], env=os.environ | env, capture_output=True, text=True)
    error = (result.stderr.strip().splitlines() or [f"status {result.returncode}"])[-1] if result.returncode else None
    return json.loads(figures.read_text()) if figures.exists() else {"import_s": math.nan, "rows": {}}, error


def summarise(turns):
    rows = {}
    for name, row in turns[0]["rows"].items():
        times = [turn["rows"][name]["ms"] for turn in turns if name in turn["rows"]]
        rows[name] = {"ms": statistics.median(times), "mb": row["mb"]}
    scene = next(iter(rows), "").partition("/")[0]
    firsts = [row["first_s"] for name, row in turns[0]["rows"].items() if name.partition("/")[0] == scene]
    return {"rows": rows, "cold_s": turns[0]["import_s"] + sum(firsts)}


def measure(family, options, count):
    turns, errors = {"original": [], "any3d": []}, {}
    with tempfile.TemporaryDirectory() as folder:
        for side in list(turns) * count:
            figures, errors[side] = run_side(family, side == "any3d", options, folder)
            turns[side].append(figures)
    return {side: summarise(turns[side]) | {"error": errors[side]} for side in turns}


def speed_ups(sides):
    theirs, ours = sides["original"]["rows"], sides["any3d"]["rows"]
    return {name: theirs[name]["ms"] / row["ms"] for name, row in ours.items() if name in theirs}


def cells(*values, digits):
    return "".join(f"{'-':>10}" if math.isnan(value) else f"{value:10.{digits}f}" for value in values)


def show(family, sides):
    theirs, ours, by_kind = sides["original"], sides["any3d"], defaultdict(list)
    print(
        f"\n{ORIGINALS[family] + ', then any3d':36}{'ms':>10}{'ms':>10}{'speed-up':>10}{'peak MB':>10}{'peak MB':>10}"
    )
    for name, row in ours["rows"].items():
        other = theirs["rows"].get(name, ABSENT)
        times = cells(other["ms"], row["ms"], digits=3) + cells(other["ms"] / row["ms"], digits=2)
        print(f"{name:36}{times}{cells(other['mb'], row['mb'], digits=0)}")
    for name, ratio in speed_ups(sides).items():
        by_kind[name.partition("/")[2]].append(ratio)
    for kind, ratios in by_kind.items():
        print(f"{'geometric mean of ' + kind:56}{statistics.geometric_mean(ratios):10.2f}")
    print(f"{'cold start, in seconds':36}{cells(theirs['cold_s'], ours['cold_s'], digits=1)}")
    for side, figures in sides.items():
        if figures["error"]:
            print(f"{side} stopped: {figures['error']}")
    sys.stdout.flush()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="*", help=f"any of {', '.join(ORIGINALS)}; all by default")
    parser.add_argument("--rows", nargs="+", default=[], metavar="PATTERN", help="only these rows")
    parser.add_argument("--turns", type=int, default=1, help="how often each side runs")
    parser.add_argument("--one-thread", action="store_true", help="keep autograd on the calling thread")
    parser.add_argument("--device")
    parser.add_argument("--data", help="a folder with spot.obj and bunny.obj")
    parser.add_argument("--json", type=Path, help="write the figures here")
    parser.add_argument("--plot", type=Path, help="draw the speed-ups here, with matplotlib")
    args = parser.parse_args()
    if unknown := set(args.families) - set(ORIGINALS):
        parser.error(f"the families are {', '.join(ORIGINALS)}, got {', '.join(sorted(unknown))}")
    if args.turns < 1:
        parser.error(f"--turns must be at least 1, got {args.turns}")
    if args.plot:
        from plot import draw  # before the long run, since it needs matplotlib
    options = [*args.rows, *(f"--{name}={value}" for name in ("device", "data") if (value := getattr(args, name)))]
    options += ["--one-thread"] * args.one_thread

    results = {}
    for family in args.families or ORIGINALS:
        results[family] = measure(family, options, args.turns)
        show(family, results[family])
    if args.json:
        args.json.write_text(json.dumps(results, indent=1))
    if args.plot:
        draw(
            {
                ORIGINALS[family].partition(".")[0] + ", fused" * (family == "fused"): speed_ups(sides)
                for family, sides in results.items()
            },
            args.plot,
        )
    return any(sides["any3d"]["error"] for sides in results.values())


if __name__ == "__main__":
    sys.exit(main())
