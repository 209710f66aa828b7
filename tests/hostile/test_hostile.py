"""Whatever the values in its tensors, an op refuses them clearly or gives a result: no bad access, crash or hang.

ANY3D_HOSTILE_SEEDS=N runs every case with N seeds as loops and N / 20 at both widths of a wave, on more variants.
"""

import json
import subprocess
import sys

import pytest

from any3d.runtime.catalog import package_sources
from hostile.sanitized import environment, runtime_libraries
from hostile.values import SEEDS

pytestmark = pytest.mark.skipif(not runtime_libraries(), reason="needs GCC with AddressSanitizer's libasan.so")

MODULES = "runtime_cases", "mesh_cases", "splat_cases", "sparse_cases", "geometry_cases", "surface_cases"
# Compiling everything again for real waves takes too long. These kernels differ most when lanes work together.
ON_WAVES = "mesh_cases.rasterize", "mesh_cases.antialias", "splat_cases.blend_forged_splats"


def jobs():
    if SEEDS:
        rounds = (1, SEEDS), (32, SEEDS // 20), (64, SEEDS // 20)
        return [f"{name}:{wave}:{max(seeds, 20)}" for wave, seeds in rounds for name in (*MODULES, "registry_cases")]
    return [*(f"{name}:1:60" for name in MODULES), "registry_cases:1:6", *(f"{name}:64:6" for name in ON_WAVES)]


def run(folder, jobs):
    """What each case that survived reported, and the log of each that did not from its last seed on."""
    command = [sys.executable, "-m", "hostile.child", folder, *jobs]
    child = subprocess.run(command, env=environment(), capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    survivors = {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}
    logs = {path.stem: path.read_text(errors="replace") for path in folder.glob("*.log") if path.stem not in survivors}
    return survivors, {name: log[log.rfind("\nseed ") + 1 :] for name, log in logs.items()}


@pytest.mark.timeout(300 + 20 * SEEDS)
def test_every_kernel_is_launched_on_hostile_values_and_survives(tmp_path):
    survivors, failures = run(tmp_path, jobs())
    assert not failures, "\n".join(f"{name}, {log[:3000]}" for name, log in failures.items())
    launched = {kernel for report in survivors.values() for kernel in report["launched"]}
    assert launched == {f"{source.path}: {name}" for source in package_sources() for name in source.signatures}
    assert not [name for name, report in survivors.items() if report["results"] < 0.4], "mostly refused"


def test_planted_faults_are_caught_in_loops_and_on_waves(tmp_path):
    survivors, failures = run(tmp_path, ["planted_cases:1:1", "planted_cases:64:1"])
    assert set(survivors) == {"planted_cases.in_bounds-1", "planted_cases.in_bounds-64"}
    for case, words in {
        "write_past_a_tensor": ("heap-buffer-overflow", "WRITE of size 4", "in write_at"),
        "read_before_a_tensor": ("heap-buffer-overflow", "READ of size 4", "in read_at"),
        "write_past_shared_memory": ("global-buffer-overflow", "WRITE of size 4", "in write_shared_at"),
        "convert_nan": ("nan is outside the range",),
    }.items():
        for wave in (1, 64):
            log = failures[f"planted_cases.{case}-{wave}"]
            assert all(each in log for each in words), log
