"""Run by test_implicit_gemm.py, in a Python where Triton interprets its kernels on the CPU."""

import importlib

import pytest
import torch

from any3d import sparse
from any3d.runtime import triton_program
from any3d.runtime.cpu import CpuBackend
from any3d.runtime.devices import serving
from any3d.sparse import gather_mm, implicit_gemm, tiling, twins
from sparse.test_convolve import TOLERANCE, error_against_twin, layer, submanifold_links

CPU = torch.device("cpu")


@pytest.fixture(autouse=True, params=["sm_90", "gfx1100"])
def launches(request, monkeypatch):
    """The variant and the number of programs of each launch. The tile sizes are those of the architecture."""
    seen, backend = [], CpuBackend()
    backend.arch, backend.resident_threads = request.param, 2**15

    def load(variant, device):
        kernel = getattr(importlib.import_module(variant.module), variant.name)

        def launch(programs, *arguments):
            seen.append((variant, programs))
            kernel[(programs,)](*(arguments[0] if each is None else each for each in arguments), **variant.constants)

        return launch

    monkeypatch.setattr(triton_program, "load", load)
    monkeypatch.setattr(triton_program, "build", lambda *_: triton_program.Binary(b"", 0, 0))
    for name in ("convolve", "weight_gradient"):
        monkeypatch.delattr(gather_mm, name)
    with serving(CPU, backend):
        yield seen


# The interpreter's bfloat16 product is wrong, so the emulator and the GPU have that dtype to themselves.
@pytest.mark.parametrize(("dtype", "channels"), [(torch.float32, (18, 40)), (torch.float16, (96, 136))], ids=str)
def test_a_submanifold_layer(dtype, channels):
    neighbours, inputs = layer(CPU, 140, (9, 10), channels, dtype)
    assert error_against_twin(neighbours, inputs, submanifold_links(neighbours)) < TOLERANCE[dtype]


def test_one_layer_takes_any_number_of_rows_in_turn():
    for rows in (140, 1, 700, 140):
        neighbours, inputs = layer(CPU, rows, (900,), (16, 24), torch.float16)
        assert error_against_twin(neighbours, inputs, submanifold_links(neighbours)) < 1e-3


def test_a_strided_layer_and_its_inverse():
    sites = layer(CPU, 140, (11, 12))[0].source
    down = sparse.strided(sites, 2, 3)
    linked = twins.links(sites.indices, down.target.indices, down.window)
    for neighbours, links in ((down, linked), (down.reversed(), linked.mT)):
        inputs = [torch.randn(size) for size in ((neighbours.source.count, 5), (7, 2, 2, 5), (7,))]
        assert error_against_twin(neighbours, inputs, links) < 1e-5


@pytest.mark.parametrize(("filling", "splits"), [(512, 2), (1, 1)])
def test_a_weight_gradient_split_or_whole(filling, splits, launches, monkeypatch):
    monkeypatch.setattr(implicit_gemm, "_TILES_THAT_FILL_A_GPU", filling)
    neighbours, inputs = layer(CPU, 1100, (900,), (16, 16), torch.float16)
    assert error_against_twin(neighbours, inputs, submanifold_links(neighbours)) < 1e-3
    assert {programs for variant, programs in launches if variant.name == "weight_gradient"} == {3 * splits}


def test_tuning_tries_the_candidates_once_and_keeps_its_choice(launches, monkeypatch, tmp_path):
    neighbours, (features, weight, _) = layer(CPU, 20, (30,), (16, 16))
    want = sparse.convolve(features, weight, neighbours)
    tilings = [tiling.Tiling(16, 16, 16, 4, 2), tiling.Tiling(32, 16, 16, 4, 2)]
    monkeypatch.setattr(tiling, "candidates", lambda *_: tilings)
    monkeypatch.setenv("ANY3D_TUNE", "1")
    monkeypatch.setenv("ANY3D_CACHE", str(tmp_path))
    tried = []
    for _ in range(2):
        launches.clear()
        monkeypatch.setattr(implicit_gemm, "_chosen", {})  # as in a new process
        torch.testing.assert_close(sparse.convolve(features, weight, neighbours), want)
        tried.append([variant.constants["M"] for variant, _ in launches])
    assert set(tried[0]) == {16, 32} and tried[1] == tried[0][-1:]
