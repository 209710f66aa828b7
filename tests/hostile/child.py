"""Runs cases under the sanitizers: `python -m hostile.child FOLDER MODULE[.CASE]:WAVE:SEEDS...`.

A case is a public function of a module. It runs in a fork, so that a crash ends only that case and PyTorch is imported
once. It leaves CASE-WAVE.log in the folder, which names each seed before its turn, and CASE-WAVE.json if it survives.
"""

import faulthandler
import importlib
import inspect
import json
import multiprocessing
import os
import sys
from pathlib import Path

import torch

from any3d.runtime.devices import serving
from hostile.sanitized import SanitizedBackend
from hostile.values import is_a_refusal

_SECONDS_FOR_A_SEED = 300  # only a hang takes this long, even with its kernels to compile


def _find_cases(wanted):
    module_name, _, only = wanted.partition(".")
    module = importlib.import_module(f"hostile.{module_name}")
    if only:
        return [(wanted, getattr(module, only))]
    functions = inspect.getmembers(module, lambda each: inspect.isfunction(each) and each.__module__ == module.__name__)
    return [(f"{module_name}.{name}", function) for name, function in functions if not name.startswith("_")]


def _run(case, wave, seeds, stem):
    with open(f"{stem}.log", "w") as log:
        os.dup2(log.fileno(), sys.stderr.fileno())
    backend, results = SanitizedBackend(wave, stem.parent), 0
    with serving(torch.device("cpu"), backend):
        for seed in range(seeds):
            print(f"seed {seed}", file=sys.stderr, flush=True)
            faulthandler.dump_traceback_later(_SECONDS_FOR_A_SEED, exit=True)
            torch.manual_seed(seed)
            try:
                case()
                results += 1
            except (TypeError, ValueError) as error:
                if not is_a_refusal(error):
                    raise
    Path(f"{stem}.json").write_text(json.dumps({"results": results / seeds, "launched": sorted(backend.launched)}))


def main(folder, *jobs):
    torch.set_num_threads(1)
    del os.environ["LD_PRELOAD"]  # or the compiler would run under ASan too
    torch.ones(1, requires_grad=True).backward(torch.ones(1))  # its imports would take each fork a second
    for wanted, wave, seeds in (job.split(":") for job in jobs):
        for name, case in _find_cases(wanted):
            arguments = case, int(wave), int(seeds), Path(folder, f"{name}-{wave}")
            process = multiprocessing.get_context("fork").Process(target=_run, args=arguments)
            process.start()
            process.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
