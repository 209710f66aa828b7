"""The doctor's checks of what lies around the kernels: PyTorch itself, Triton, and the served names."""

import functools
import importlib
import importlib.util

import torch
import torch.nn.functional as F

from any3d.checking import CHECKS, Check, Lacking, worst_twin_error
from any3d.dropin import install_finder
from any3d.dropin.libraries import LIBRARIES, Library, chosen_names
from any3d.patches import split_products, tall_products
from any3d.runtime import host, triton_program
from any3d.runtime.devices import backends
from any3d.runtime.torch_build import ATTENTION_VARIABLE, installed_build


def _tall_matmul(device: torch.device) -> float:
    """On gfx1201, rows past 2^19 have been reported to come out wrong, with no error."""
    error = split_products.probe(device)
    is_faulty = not error <= split_products.TOLERANCE
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
    if is_faulty:
        splitting = split_products.register()
        error_in_parts = split_products.probe(device)
        del splitting
        if not error_in_parts <= split_products.TOLERANCE:
            return error_in_parts
    tall_products.record(installed_build(), name, is_faulty)
    if is_faulty:
        raise Lacking(
            f"PyTorch's own products are wrong above 2^19 rows here (error {error:.0e}). From now on 'any3d run' and "
            "'any3d enable' compute them in parts, which was checked and is right."
        )
    return error


def _fused_attention(device: torch.device) -> float:
    """On Radeon cards PyTorch may fall back to an attention whose memory grows with the square of the tokens."""
    attend, dtype = F.scaled_dot_product_attention, torch.float16 if device.type == "cuda" else torch.float32
    error = worst_twin_error(attend, attend, [torch.randn(1, 2, 300, 64).to(device, dtype) for _ in range(3)])
    if device.type == "cuda" and error <= _ATTENTION_TOLERANCE:
        heads, tokens = 4, 4096
        q = torch.randn(1, heads, tokens, 64, device=device, dtype=dtype, requires_grad=True)
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        attend(q, q, q).sum().backward()
        if torch.cuda.max_memory_allocated(device) - before >= heads * tokens**2 * q.element_size():
            raise Lacking(
                "PyTorch has no fused attention for this card, so a program's own calls store the whole score matrix. "
                f"The served flash_attn and xformers do not. On a Radeon, {ATTENTION_VARIABLE} must be 1 or unset; "
                "RX 6000 cards have none in any case."
            )
    return error


def _triton(device: torch.device) -> float:
    if triton_program.has_matrix_cores(backends[device].arch) and triton_program.triton_version() is None:
        raise Lacking(f"sparse convolution takes a slower way, since {triton_program.MISSING}")
    return 0.0


def _imports(library: Library, device: torch.device) -> float:
    if library.name not in chosen_names():
        raise Lacking("ANY3D_ONLY or ANY3D_SKIP leaves it to the original")
    install_finder()
    if importlib.util.find_spec(library.name) is None:
        pip = host.shell_command([*host.python_command(), "-m", "pip", "install", library.keeps])
        raise Lacking(f"its Python package is not installed. If a program needs it: {pip}")
    for module in library.modules:
        importlib.import_module(module)
    return 0.0


_ATTENTION_TOLERANCE = 1e-2
_IMPORT_ADVICE = "If the error names no remedy, please report it with the output of 'any3d doctor --json'."
CHECKS |= {
    "PyTorch: tall matmul": Check(
        _tall_matmul,
        split_products.TOLERANCE,
        "PyTorch's own float32 matrix product is wrong here, even in parts. Update ROCm and PyTorch; until then, run "
        "linear layers in float16 or bfloat16.",
    ),
    "PyTorch: fused attention": Check(
        _fused_attention,
        _ATTENTION_TOLERANCE,
        f"PyTorch's own attention is wrong here. Update it; on a Radeon, {ATTENTION_VARIABLE}=0 may avoid the fault.",
    ),
    "PyTorch: Triton": Check(_triton, 0.0),
    **{
        f"import {name}": Check(functools.partial(_imports, row), 0.0, _IMPORT_ADVICE)
        for name, row in LIBRARIES.items()
    },
}
