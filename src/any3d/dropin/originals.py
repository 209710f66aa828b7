"""Whether an installed flash_attn or xformers works on this machine's GPU, and so is left alone."""

import functools
import os
import platform
import subprocess
import sys
from importlib.machinery import PathFinder

_CALLS = {"flash_attn": "flash_attn:flash_attn_func", "xformers": "xformers.ops:memory_efficient_attention"}

_SECONDS = 120
_DEVICE_VARIABLES = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HSA_OVERRIDE_GFX_VERSION"
_TRIAL = """
import pkgutil, sys, torch
sys.path[:] = sys.argv[2:]
q = torch.randn(2, 130, 4, 64)
want = torch.nn.functional.scaled_dot_product_attention(*[q.transpose(1, 2)] * 3).transpose(1, 2)
q = q.to("cuda", torch.float16) if torch.cuda.is_available() else q
sys.exit(not torch.allclose(pkgutil.resolve_name(sys.argv[1])(q, q, q).float().cpu(), want, atol=2e-2))
"""


@functools.cache
def works(name: str) -> bool:
    """The trial runs in a process of its own, since a build for another GPU may crash. Its verdict is cached."""
    spec = PathFinder.find_spec(name)
    if spec is None or spec.origin is None:
        return False
    import torch

    from any3d.runtime.cache import cached

    build = [spec.origin, str(os.path.getmtime(spec.origin)), torch.__version__]
    machine = [platform.node(), *(os.environ.get(variable, "") for variable in _DEVICE_VARIABLES)]
    return (
        cached(f"trial-{name}", [_TRIAL, *build, *machine], lambda: b"works" if _passes(name) else b"fails") == b"works"
    )


def _passes(name: str) -> bool:
    environment = os.environ | {"ANY3D_SKIP": ",".join(_CALLS), "ANY3D_ONLY": ""}
    command = [sys.executable, "-c", _TRIAL, _CALLS[name], *sys.path]
    try:
        return not subprocess.run(command, env=environment, input=b"", capture_output=True, timeout=_SECONDS).returncode
    except subprocess.TimeoutExpired:
        return False
