"""`any3d doctor`: what this machine has, and whether real computations on it come out right.

This process never touches the GPU. The checks run in workers, so a hang or a crash is just one row's result.
"""

import argparse
import json
import os
import queue
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from any3d.cli.doctor import advice
from any3d.patches import tall_products
from any3d.runtime import host
from any3d.runtime.torch_build import installed_build, rocm_defaults

RESULT_MARK = "any3d-doctor-result:"
_WORKER = [*host.python_command(), "-m", "any3d.cli.doctor.worker"]
_MOST_WORKERS = 4

Row = dict[str, Any]
"""A check's name, its status (PASS, NOTE or FAIL), a detail, and for the last two some advice."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of text")
    parser.add_argument("--speed", action="store_true", help="time a few scenes instead of running the checks")
    parser.add_argument("--device", default="auto", help="cpu, cuda or cuda:N (default: the best GPU, or else cpu)")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each check (default: %(default)s)")


def main(args: argparse.Namespace) -> int:
    with _Worker(args.device, args.timeout) as surveyor:
        survey = surveyor.run("setup")
    system, names, findings = survey.pop("system", {}), survey.pop("checks", []), survey.pop("findings", [])
    scenes = survey.pop("scenes", [])
    # Scenes are timed one at a time, since they would share the device.
    names, workers = (scenes, 1) if args.speed else (names, min(os.cpu_count() or 1, _MOST_WORKERS))
    if not args.json:
        for key, value in system.items():
            print(f"{key:<25} {value}")
        print(flush=True)

    rows = []
    for group in ([survey, *findings], _run_checks(names, system.get("device"), args.timeout, workers)):
        for row in group:
            rows.append(row)
            if not args.json:
                _print_row(row)
    is_ok = all(row["status"] != "FAIL" for row in rows)
    report = {"ok": is_ok, "system": system, "checks": rows}
    print(json.dumps(report, indent=1) if args.json else f"\n{_summary(rows, system)}")
    return 0 if is_ok else 1


def _summary(rows: list[Row], system: dict[str, Any]) -> str:
    failed, notes = (sum(row["status"] == status for row in rows) for status in ("FAIL", "NOTE"))
    device = system.get("device")
    place = "" if not device else " on the CPU" if device == "cpu" else f" on {device}, {system.get('gpu')}"
    if failed:
        return f"{failed} of {len(rows)} checks failed{place}"
    return f"all {len(rows)} checks passed{place}" + (f", {notes} of them with a note" if notes else "")


def _run_checks(names: list[str], device: str, timeout: float, count: int) -> Iterator[Row]:
    workers = [_Worker(device, timeout) for _ in range(count)]
    idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(name: str) -> Row:
        worker = idle.get()
        try:
            return worker.run(name)
        finally:
            idle.put(worker)

    pool = ThreadPoolExecutor(len(workers))
    try:
        yield from pool.map(run, names)
    finally:
        pool.shutdown(cancel_futures=True)
        for worker in workers:
            worker.stop()


class _Worker:
    """A process that runs one check after another, since starting PyTorch takes longer than most checks do."""

    def __init__(self, device: str, timeout: float) -> None:
        self._device, self._timeout = device, timeout
        self._process: subprocess.Popen[str] | None = None

    def __enter__(self) -> "_Worker":
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def run(self, name: str) -> Row:
        is_fresh = self._process is None
        self._ask(name)
        try:
            answer = self._answers.get(timeout=self._timeout)
        except queue.Empty:
            answer = {"status": "FAIL", "detail": f"no answer in {self._timeout:g} s", "advice": advice.for_hang()}
        if answer is None and not is_fresh:  # an earlier check may be to blame, so this one gets a process of its own
            self.stop()
            return self.run(name)
        row = {"name": name, **(answer or self._crash())}
        if row["status"] == "FAIL":  # a GPU's error stays with the process
            self.stop()
        return row

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._errors.close()
            self._process = None

    def _ask(self, name: str) -> None:
        if self._process is None:
            self._start(name)
        elif self._process.stdin is not None:
            try:
                os.write(self._process.stdin.fileno(), f"{name}\n".encode())
            except OSError:  # it has died, which its reader reports
                return

    def _start(self, name: str) -> None:
        # A worker gets the defaults that programs get, and PyTorch's own products, since it is to probe those.
        environment = os.environ | rocm_defaults(installed_build(), os.environ) | {tall_products.VARIABLE: "0"}
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._answers: queue.SimpleQueue[Row | None] = queue.SimpleQueue()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        command = [*_WORKER, name, self._device]
        self._process = subprocess.Popen(command, env=environment, text=True, errors="replace", **pipes)  # type: ignore[call-overload]
        threading.Thread(target=_read_answers, args=(self._process.stdout, self._answers), daemon=True).start()

    def _crash(self) -> Row:
        status = self._process.wait() if self._process else 0
        self._errors.seek(0)
        last_words = self._errors.read().decode(errors="replace").strip().splitlines()[-3:]
        detail = "\n".join([f"crashed ({host.describe_exit(status)})", *last_words])
        return {"status": "FAIL", "detail": detail, "advice": advice.for_crash()}


def _read_answers(lines: Iterator[str], answers: "queue.SimpleQueue[Row | None]") -> None:
    """None stands for the end of the process."""
    for line in lines:
        if line.startswith(RESULT_MARK):
            answers.put(json.loads(line.removeprefix(RESULT_MARK)))
    answers.put(None)


def _print_row(row: Row) -> None:
    lines = [*row["detail"].splitlines(), *([f"-> {row['advice']}"] if row.get("advice") else [])]
    print(f"{row['status']}  {row['name']:<34} " + f"\n{'':6}".join(lines), flush=True)
