"""Whether an installed flash_attn, xformers or pytorch3d works on this machine's GPU, and so is left alone."""

import functools
import os
import platform
import subprocess
import sys
from importlib.machinery import ModuleSpec, PathFinder

_SECONDS = 120
_DEVICE_VARIABLES = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HSA_OVERRIDE_GFX_VERSION"
_START = """
import pkgutil, sys, torch
sys.path[:] = sys.argv[1:]
device, dtype = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.float32)
"""
_ATTENTION = """
q = torch.randn(2, 130, 4, 64)
want = torch.nn.functional.scaled_dot_product_attention(*[q.transpose(1, 2)] * 3).transpose(1, 2)
got = pkgutil.resolve_name("{}")(*[q.to(device, dtype)] * 3)
sys.exit(not torch.allclose(got.float().cpu(), want, atol=2e-2))
"""
_RASTERIZATION = """
from pytorch3d.renderer.mesh import rasterize_meshes
from pytorch3d.structures import Meshes
half = Meshes(torch.tensor([[[0.0, -9, 2], [0, 9, 2], [9, 0, 2]]]), torch.tensor([[[0, 1, 2]]])).to(device)
depth = rasterize_meshes(half, 128, faces_per_pixel=1)[1][0, ..., 0].cpu()
sys.exit(not torch.allclose(depth, torch.tensor([2.0] * 64 + [-1.0] * 64)))
"""
_TRIALS = {
    "flash_attn": _START + _ATTENTION.format("flash_attn:flash_attn_func"),
    "xformers": _START + _ATTENTION.format("xformers.ops:memory_efficient_attention"),
    "pytorch3d": _START + _RASTERIZATION,
}


def find_original(name: str) -> ModuleSpec | None:
    """As Python would without us, editable installs included. A bare folder, such as a clone, is no package."""
    finders = (finder for finder in sys.meta_path if not type(finder).__module__.startswith("any3d."))
    specs = (finder.find_spec(name, None) for finder in finders if hasattr(finder, "find_spec"))
    return next((spec for spec in specs if spec is not None and spec.origin is not None), None)


@functools.cache
def works(name: str) -> bool:
    """The trial runs in a process of its own, since a build for another GPU may crash. Its verdict is cached."""
    spec = find_original(name)
    if spec is not None and name == "pytorch3d":
        spec = PathFinder.find_spec("_C", spec.submodule_search_locations or [])
    if spec is None or spec.origin is None:
        return False
    import torch

    from any3d.runtime.cache import cached

    build = [spec.origin, str(os.path.getmtime(spec.origin)), torch.__version__]
    machine = [platform.node(), *(os.environ.get(variable, "") for variable in _DEVICE_VARIABLES)]
    key = [_TRIALS[name], *build, *machine]
    return cached(f"trial-{name}", key, lambda: b"works" if _passes(name) else b"fails") == b"works"


def _passes(name: str) -> bool:
    environment = os.environ | {"ANY3D_SKIP": ",".join(_TRIALS), "ANY3D_ONLY": "", "ANY3D_CPU": ""}
    command = [sys.executable, "-c", _TRIALS[name], *sys.path]
    try:
        return not subprocess.run(command, env=environment, input=b"", capture_output=True, timeout=_SECONDS).returncode
    except subprocess.TimeoutExpired:
        return False
