"""Time the reference workloads on another checkout of any3d and on this one, to see what a change has gained or lost.

    git worktree add ../release COMMIT
    python benchmarks/versions.py ../release [mesh] [splat] [sparse] [--rows 'spot*'] [--data FOLDER]

Each side has a process of its own, with autograd on the calling thread. A host's speed drifts by far more than most
changes matter, so the sides take many short turns at each row. The speed-up is the median of the turns' ratios, and
their quartiles follow it.
"""

import argparse
import fnmatch
import multiprocessing
import statistics
import sys
from pathlib import Path

FAMILIES = "mesh", "splat", "sparse"
SECONDS_FOR_A_TURN = 0.01


def serve(pipe, checkout, options):
    """Sends the name of each row, and then a time for each turn that it is given. None follows the last row."""
    sys.path.insert(0, str(checkout / "src"))
    import torch
    import workloads

    from any3d import dropin

    if not Path(dropin.__file__).is_relative_to(checkout):
        raise SystemExit(f"any3d came from {dropin.__file__}, and not from {checkout}")
    dropin.install_finder()
    torch.autograd.set_multithreading_enabled(False)
    device = options.device or ("cuda" if torch.cuda.is_available() else "cpu")
    for family in options.families or FAMILIES:
        torch.manual_seed(0)
        for name, call in workloads.FAMILIES[family](device, options.data):
            if any(fnmatch.fnmatch(name, pattern) for pattern in options.rows):
                workloads.seconds_of(call, device)  # both sides compile at once, before either is timed
                pipe.send(name)
                while pipe.recv():
                    pipe.send(workloads.median_ms(call, device, SECONDS_FOR_A_TURN))
    pipe.send(None)


def start(checkout, options):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    context.Process(target=serve, args=(theirs, checkout.resolve(), options), daemon=True).start()
    return ours


def turn(pipe):
    pipe.send(True)
    return pipe.recv()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other", type=Path, help="the checkout to compare with")
    parser.add_argument("families", nargs="*", help=f"any of {', '.join(FAMILIES)}; all by default")
    parser.add_argument("--rows", nargs="+", default=["*"], metavar="PATTERN", help="only these rows")
    parser.add_argument("--turns", type=int, default=60, help="of each side at each row")
    parser.add_argument("--device")
    parser.add_argument("--data", type=Path, help="a folder with spot.obj and bunny.obj")
    options = parser.parse_args()
    if unknown := set(options.families) - set(FAMILIES):
        parser.error(f"the families are {', '.join(FAMILIES)}, got {', '.join(sorted(unknown))}")
    if options.turns < 2:
        parser.error(f"--turns must be at least 2, got {options.turns}")

    sides = [start(checkout, options) for checkout in (options.other, Path(__file__).resolve().parents[1])]
    print(f"{'':36}{'other, ms':>10}{'this, ms':>10}{'speed-up':>10}")
    while all(names := [pipe.recv() for pipe in sides]):
        turns = [[turn(pipe) for pipe in sides] for _ in range(options.turns)]
        other, this = map(statistics.median, zip(*turns, strict=True))
        low, ratio, high = statistics.quantiles([before / after for before, after in turns])
        print(f"{names[0]:36}{other:10.3f}{this:10.3f}{ratio:10.3f}  ({low:.2f} to {high:.2f})", flush=True)
        for pipe in sides:
            pipe.send(False)


if __name__ == "__main__":
    try:
        main()
    except (EOFError, ConnectionError):
        sys.exit("one side has stopped, for the reason above")
