"""Under PyTorch's deterministic algorithms, no result depends on the order of the threads."""

import math

import pytest
import torch

import any3d
from any3d import checking
from any3d.op.cases import CASES
from any3d.runtime.cpu import CpuBackend
from any3d.runtime.devices import serving

checking.all_checks()
CHECKS = {name: checking.CHECKS[name] for name in CASES}
TOTAL = any3d.Kernel("""
KERNEL total(const float* terms, FloatSum* sums, int* visits, int per_sum, i64 count) {
  const i64 i = thread_index();
  if (i < count) atomicAdd(sums + i / per_sum, terms[i]), visits[i] += 1;
}""")


@pytest.fixture(autouse=True)
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def results_of(name, device, monkeypatch):
    """Every output and gradient that a self-check compares."""
    seen, compare = [], checking.relative_error
    with monkeypatch.context() as patch:
        patch.setattr(
            checking, "relative_error", lambda got, want: (seen.append(got.detach().cpu()), compare(got, want))[1]
        )
        torch.manual_seed(0)
        assert CHECKS[name].run(device) <= CHECKS[name].tolerance
    return seen


@pytest.mark.parametrize("name", CHECKS)
def test_results_are_right_and_equal_in_any_order_of_lanes(name, monkeypatch):
    runs = []
    for order in ("forward", "reverse"):
        with serving(cpu := torch.device("cpu"), CpuBackend(32, order)):
            runs.append(results_of(name, cpu, monkeypatch))
    assert runs[0] and all(map(torch.equal, *runs))


@pytest.mark.parametrize("name", CHECKS)
def test_results_repeat_on_the_gpu(name, gpu, monkeypatch):
    first, *others = (results_of(name, gpu, monkeypatch) for _ in range(5))
    assert first and all(all(map(torch.equal, first, other)) for other in others)


def test_a_sum_is_as_exact_as_a_float_at_any_size_and_other_outputs_are_written_once(every_device):
    terms = (torch.randn(6, 100) * torch.tensor([1e-42, 1e-20, 1, 1e30, 0, 1])[:, None]).to(every_device)
    terms[5, 7] = math.inf
    sums, visits = terms[:, 0].clone(), torch.zeros(600, dtype=torch.int32, device=every_device)
    TOTAL(terms, sums, visits, 100, 600, threads=600)
    torch.testing.assert_close(sums[:5], (terms.double().sum(1) + terms[:, 0]).float()[:5], rtol=1e-6, atol=0)
    assert sums[5].isnan() and (visits == 1).all()
