"""First use on a machine without a compiler, ninja or a toolkit, and with an empty cache."""

import json
import os
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parents[1]


def run_bare(script, folder):
    hidden = ("CUDA_HOME", "CUDA_PATH", "ROCM_PATH", "CC", "CXX")
    env = {name: value for name, value in os.environ.items() if name not in hidden}
    env |= {"PATH": str(folder), "ANY3D_CACHE": str(folder / "cache"), "TRITON_CACHE_DIR": str(folder / "triton")}
    start = f"import sys, any3d; any3d.install(); sys.path.append({str(TESTS)!r})"
    return subprocess.check_output([sys.executable, "-c", start + script], env=env, text=True, timeout=300)


def test_every_name_imports_and_only_the_first_cpu_kernel_asks_for_a_compiler(tmp_path):
    script = """
import nvdiffrast.torch as dr, gsplat, diff_gaussian_rasterization, simple_knn._C, spconv.pytorch
import flash_attn, xformers.ops, kaolin, pytorch3d.transforms, scenes
context = dr.RasterizeCudaContext()
try:
    dr.rasterize(context, *scenes.quad("cpu"), (4, 4))
except any3d.errors.ToolchainError as error:
    print(error)"""
    assert "needs GCC or Clang" in run_bare(script, tmp_path)


def test_a_gpu_trains_every_family_and_compiles_in_little_memory(gpu, tmp_path):
    script = """
import json, resource, warnings, torch, nvdiffrast.torch as dr, scenes
from stress.steps import STEPS
warnings.filterwarnings("error", ".*falls back")
def peak():
    return max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)) * 1024
gpu = torch.ones(1, device="cuda").device
before = peak()
covered = bool(dr.rasterize(dr.RasterizeCudaContext(), *scenes.quad(gpu), (4, 4))[0][..., 3].all())
trains = {name: all(bool(x.isfinite().all() and x.any()) for x in make(gpu)()) for name, make in STEPS.items()}
print(json.dumps([covered, trains, peak() - before]))"""
    covered, trains, grown = json.loads(run_bare(script, tmp_path))
    assert covered and trains and all(trains.values()), trains
    assert grown < 4 * 2**30
