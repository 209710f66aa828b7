"""`any3d doctor`: what this machine has, and whether real computations on it come out right.

This process never touches the GPU. Each probe runs in a process of its own, so a hang or a crash is just its result.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

RESULT_MARK = "any3d-doctor-result:"
_WORKER = [sys.executable, "-m", "any3d.cli.doctor.worker"]
_HANG_ADVICE = (
    "On a slow machine, try a longer --timeout. If it hangs again, the kernel log (dmesg) may show a GPU reset; "
    "please report it with the output of 'any3d doctor --json'."
)
_CRASH_ADVICE = (
    "Check that PyTorch's build supports this GPU, and that HSA_OVERRIDE_GFX_VERSION is unset or names the same "
    "generation. If so, please report it with the output of 'any3d doctor --json'."
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of text")
    parser.add_argument("--device", default="auto", help="cpu, cuda or cuda:N (default: the first GPU, or else cpu)")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each check (default: %(default)s)")


def main(args: argparse.Namespace) -> int:
    survey = _probe("setup", args.device, args.timeout)
    system, names = survey.pop("system", {}), survey.pop("checks", [])
    if not args.json:
        for key, value in system.items():
            print(f"{key:<26}{value}")
        print(flush=True)

    rows = []
    for row in _rows(survey, names, system.get("device"), args.timeout):
        rows.append(row)
        if not args.json:
            _print_row(row)
    failed = sum(row["status"] == "FAIL" for row in rows)
    if args.json:
        print(json.dumps({"ok": not failed, "system": system, "checks": rows}, indent=1))
    else:
        print(f"\n{failed} of {len(rows)} checks failed" if failed else f"\nall {len(rows)} checks passed")
    return 1 if failed else 0


def _rows(survey: dict[str, Any], names: list[str], device: str, timeout: float) -> Iterator[dict[str, Any]]:
    yield survey
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        yield from pool.map(lambda name: _probe(name, device, timeout), names)


def _probe(name: str, device: str, timeout: float) -> dict[str, Any]:
    try:
        run = subprocess.run(
            [*_WORKER, name, device], capture_output=True, text=True, errors="replace", timeout=timeout
        )
    except subprocess.TimeoutExpired:
        return {"name": name, "status": "FAIL", "detail": f"no answer in {timeout:g} s", "advice": _HANG_ADVICE}
    for line in run.stdout.splitlines():
        if line.startswith(RESULT_MARK):
            return {"name": name, **json.loads(line.removeprefix(RESULT_MARK))}
    ending = signal.strsignal(-run.returncode) if run.returncode < 0 else f"exit status {run.returncode}"
    last_words = "\n".join(run.stderr.strip().splitlines()[-3:])
    return {
        "name": name,
        "status": "FAIL",
        "detail": f"crashed ({ending})\n{last_words}".strip(),
        "advice": _CRASH_ADVICE,
    }


def _print_row(row: dict[str, Any]) -> None:
    lines = [*row["detail"].splitlines(), *([f"-> {row['advice']}"] if row["status"] == "FAIL" else [])]
    print(f"{row['status']}  {row['name']:<28}" + f"\n{'':6}".join(lines), flush=True)
