"""Runs one of the doctor's probes: python -m any3d.cli.doctor.worker NAME DEVICE"""

import json
import sys
from typing import Any

from any3d.cli.doctor import RESULT_MARK
from any3d.errors import ToolchainError

_SETUP_ADVICE = "Install a PyTorch build for this machine (https://pytorch.org/get-started/locally/), as said above."


def survey(device_name: str) -> dict[str, Any]:
    system: dict[str, Any] = {}
    try:
        from any3d.cli.doctor.system import describe, unseen_gpu

        describe(device_name, system)

        from any3d.checking import all_checks

        checks = list(all_checks())
    except Exception as error:
        advice = "Mend that, and run the doctor again." if system else _SETUP_ADVICE
        return _failure(error, advice) | {"system": system}
    if device_name == "auto" and (remedy := unseen_gpu()):
        verdict = {"status": "FAIL", "detail": "this machine has a GPU that PyTorch does not see", "advice": remedy}
    else:
        verdict = {"status": "PASS", "detail": "the device and its compiler were found"}
    return verdict | {"system": system, "checks": checks}


def run_check(name: str, device_name: str) -> dict[str, Any]:
    import torch

    from any3d.checking import all_checks

    check = all_checks()[name]
    torch.manual_seed(0)
    try:
        error = check.run(torch.device(device_name))
    except ToolchainError as missing:
        return _failure(missing, "Mend that, and run the doctor again.")
    except Exception as failure:
        return _failure(failure, check.advice)
    if error <= check.tolerance:
        return {"status": "PASS", "detail": f"error {error:.0e}"}
    return {
        "status": "FAIL",
        "detail": f"wrong result: error {error:.1e} > {check.tolerance:.0e}",
        "advice": check.advice,
    }


def _failure(error: Exception, advice: str) -> dict[str, Any]:
    return {"status": "FAIL", "detail": f"{type(error).__name__}: {error}"[:2000], "advice": advice}


if __name__ == "__main__":
    _, name, device = sys.argv
    print(f"\n{RESULT_MARK}{json.dumps(survey(device) if name == 'setup' else run_check(name, device))}", flush=True)
