"""Deciding whether PyTorch's tall matrix products must be worked round on this machine.

On gfx1201, float32 products with more than 2^19 rows are reported to be wrong, with no error. `any3d doctor` probes any
device for that, and a card of that family is also probed on its first use. The verdicts are kept in the cache, for each
build of PyTorch and model of device. Importing this module does not import PyTorch.
"""

import json
import os
import subprocess
import sys

from any3d.runtime import cache, host
from any3d.runtime.torch_build import TorchBuild, has_reported_product_fault

VARIABLE = "ANY3D_SPLIT_PRODUCTS"
"""1 splits tall products on any machine, and 0 on none."""

_LABEL = "tall-products"
_PROBE = "import sys; from any3d.patches.split_products import report; report(sys.argv[1])"
_PROBE_SECONDS = 120


def may_be_needed(build: TorchBuild) -> bool:
    choice = os.environ.get(VARIABLE, "")
    if choice not in ("", "0", "1"):
        raise ValueError(f"{VARIABLE} must be 0, 1 or unset, got {choice!r}")
    return choice == "1" if choice else bool(build.hip) or any(verdicts(build).values())


def verdicts(build: TorchBuild) -> dict[str, bool]:
    """Whether each device that was probed has the fault, by its name."""
    return json.loads(cache.lookup(_LABEL, build) or "{}")


def record(build: TorchBuild, device_name: str, is_faulty: bool) -> None:
    if is_faulty or build.hip or verdicts(build):  # any other machine is never asked about again
        cache.store(_LABEL, build, json.dumps(verdicts(build) | {device_name: is_faulty}).encode())


def work_round_where_needed(build: TorchBuild) -> None:
    """Call it once PyTorch has been imported. The GPUs are looked at only when the program starts to use them."""
    if not may_be_needed(build):
        return
    import torch

    if os.environ.get(VARIABLE) or verdicts(build).get("cpu"):
        _split_from_now_on("the CPU")
    else:
        torch.cuda._lazy_call(lambda: _look_at_gpus(build))


def _look_at_gpus(build: TorchBuild) -> None:
    import torch

    for index in range(torch.cuda.device_count()):
        gpu = torch.cuda.get_device_properties(index)
        is_faulty = verdicts(build).get(gpu.name)
        if is_faulty is None and has_reported_product_fault(getattr(gpu, "gcnArchName", "")):
            is_faulty = _probe(build, index, gpu.name)
        if is_faulty:
            return _split_from_now_on(gpu.name)


def _probe(build: TorchBuild, index: int, name: str) -> bool:
    """In a process of its own, so that the program's memory and random numbers stay as they are."""
    command = [*host.python_command(), "-c", _PROBE, f"cuda:{index}"]
    try:
        run = subprocess.run(
            command, env=os.environ | {VARIABLE: "0"}, input="", capture_output=True, text=True, timeout=_PROBE_SECONDS
        )
        answer = run.stdout.split()[-1:]
    except subprocess.TimeoutExpired:
        answer = []
    if answer in (["right"], ["wrong"]):
        record(build, name, answer == ["wrong"])
    return answer != ["right"]  # with no answer, splitting is the safe choice


def _split_from_now_on(device_name: str) -> None:
    from any3d.patches import split_products

    split_products.start()
    if not os.environ.get(VARIABLE):
        os.environ[VARIABLE] = "1"  # so child processes split too, and do not say it again
        print(
            f"any3d: this PyTorch's tall matrix products cannot be trusted on {device_name}, so they are computed in "
            f"parts. {VARIABLE}=0 turns that off.",
            file=sys.stderr,
        )
