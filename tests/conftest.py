import functools
import os

import pytest
import torch

from any3d.dropin import install_finder
from any3d.runtime.cpu import CpuBackend
from any3d.runtime.devices import serving

install_finder()
if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(2)  # enough to exercise the thread pool without the workers crowding each other

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
GPU = pytest.param("gpu", marks=[needs_gpu, pytest.mark.gpu])


@functools.cache
def checking_backend(wave):
    return CpuBackend(wave, order=os.environ.get("ANY3D_CPU_ORDER", str(wave)))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", "wave32", "wave64", GPU])
def device(request):
    """Runs a test on the CPU, in the checking mode at both widths, and on the GPU."""
    if request.param.startswith("wave"):
        with serving(torch.device("cpu"), checking_backend(int(request.param[4:]))):
            yield torch.device("cpu")
    else:
        yield torch.device("cuda:0" if request.param == "gpu" else "cpu")


@pytest.fixture(params=["cpu", GPU])
def fast_device(request):
    """For sizes that would take the checking mode minutes."""
    return torch.device("cuda:0" if request.param == "gpu" else "cpu")


@pytest.fixture(params=[GPU])
def gpu():
    return torch.device("cuda:0")
