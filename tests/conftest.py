import functools
import os

import pytest
import torch

from amd.emulator import EMULATED_TARGETS, emulated_backend
from any3d.dropin import install_finder
from any3d.runtime.cpu import CpuBackend
from any3d.runtime.devices import serving

install_finder()
if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(2)  # enough to exercise the thread pool without the workers crowding each other

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
GPU = pytest.param("gpu", marks=[needs_gpu, pytest.mark.gpu])
needs_emulator = pytest.mark.skipif("ANY3D_EMULATOR" not in os.environ, reason="opt-in: see docs/hardware.md")
EMULATED = [
    pytest.param(arch, marks=[needs_emulator, pytest.mark.emulated, pytest.mark.timeout(1800)])
    for arch in EMULATED_TARGETS
]


@functools.cache
def checking_backend(wave):
    return CpuBackend(wave, order=os.environ.get("ANY3D_CPU_ORDER", str(wave)))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def serve(name):
    if name in ("cpu", "gpu"):
        yield torch.device("cuda:0" if name == "gpu" else "cpu")
    else:
        backend = checking_backend(int(name[4:])) if name.startswith("wave") else emulated_backend(name)
        with serving(torch.device("cpu"), backend):
            yield torch.device("cpu")


@pytest.fixture(params=["cpu", "wave32", "wave64", GPU])
def device(request):
    """Runs a test on the CPU, in the checking mode at both widths, and on the GPU."""
    yield from serve(request.param)


@pytest.fixture(params=["cpu", "wave32", "wave64", GPU, *EMULATED])
def every_device(request):
    """`device`, and AMD machine code on the instruction emulator where that is set up."""
    yield from serve(request.param)


@pytest.fixture(params=["cpu", GPU])
def fast_device(request):
    """For sizes that would take the checking mode minutes."""
    yield from serve(request.param)


@pytest.fixture(params=[GPU])
def gpu():
    return torch.device("cuda:0")
