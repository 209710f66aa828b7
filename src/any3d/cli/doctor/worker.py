"""Runs the doctor's checks: python -m any3d.cli.doctor.worker NAME DEVICE, with further names on standard input."""

import itertools
import json
import sys
from typing import Any

from any3d.cli.doctor import RESULT_MARK, Row, advice
from any3d.errors import ToolchainError
from any3d.runtime import require_pytorch
from any3d.runtime.torch_build import TorchBuild

_MEND = "Mend that, and run the doctor again."


def survey(device_name: str) -> Row:
    """The row "setup", which also carries the facts of the machine, further findings and the checks to run."""
    try:
        require_pytorch()
    except Exception as error:  # a build that lacks its libraries raises an OSError
        return _failure(error, advice.for_missing_pytorch())
    import torch

    from any3d.checking import all_checks
    from any3d.cli.doctor import gpus, speed, system

    facts: dict[str, Any] = {}
    row: Row = {"status": "PASS", "detail": "the device and its compiler were found", "system": facts}
    try:
        system.describe_software(facts)
        seen = gpus.seen_gpus()
        build = TorchBuild(torch.__version__, torch.version.hip or "", torch.version.cuda or "")
        if device_name != "cpu" and not seen and (unseen := advice.for_unseen_gpu(build)):
            # Checks on the CPU would only hide this, and might ask for a compiler that the user does not need.
            return row | {"status": "FAIL", "detail": unseen[0], "advice": unseen[1]}
        device = system.describe_device(device_name, seen, facts)
        findings = gpus.findings(seen, device.index, device_name != "auto") if device.type == "cuda" else []
        return row | {"findings": findings, "checks": list(all_checks()), "scenes": list(speed.SCENES)}
    except Exception as error:
        return row | _failure(error, _MEND)


def run_check(name: str, device_name: str) -> Row:
    import torch

    from any3d.checking import REPORT_IT, Lacking, all_checks
    from any3d.cli.doctor import speed

    if name in speed.SCENES:
        try:
            return {"status": "PASS", **speed.measure(name, torch.device(device_name))}
        except Exception as failure:
            return _failure(failure, _MEND if isinstance(failure, ToolchainError) else REPORT_IT)
    check = all_checks()[name]
    torch.manual_seed(0)
    try:
        error = check.run(torch.device(device_name))
    except Lacking as lack:
        return {"status": "NOTE", "detail": str(lack)}
    except ToolchainError as missing:
        return _failure(missing, _MEND)
    except Exception as failure:
        return _failure(failure, check.advice)
    finally:
        if device_name != "cpu":
            torch.cuda.empty_cache()  # other workers share the card
    if error <= check.tolerance:
        return {"status": "PASS", "detail": f"error {error:.0e}" if error else "ok"}
    return {
        "status": "FAIL",
        "detail": f"wrong result: error {error:.1e} > {check.tolerance:.0e}",
        "advice": check.advice,
    }


def _failure(error: Exception, remedy: str) -> Row:
    return {"status": "FAIL", "detail": f"{type(error).__name__}: {error}"[:2000], "advice": remedy}


def main(first: str, device_name: str) -> None:
    for name in itertools.chain([first], map(str.strip, sys.stdin)):
        row = survey(device_name) if name == "setup" else run_check(name, device_name)
        print(f"\n{RESULT_MARK}{json.dumps(row)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
