"""Under PyTorch's deterministic algorithms each op repeats bit for bit where many terms meet, or else says so."""

import contextlib

import pytest
import spconv.pytorch as spconv
import torch

import any3d
from any3d import attention, geometry, sparse, splat
from any3d.runtime.cpu import CpuBackend
from any3d.runtime.devices import serving
from any3d.splat.contributions import contributions
from any3d.splat.tiles import list_tiles
from any3d.splat.twins.scene import SIZE, random_scene
from stress.steps import STEPS

TOTAL = """
KERNEL total(const float* x, FloatSum* sum, int x_numel) {
  if (thread_index() < x_numel) atomicAdd(sum, x[thread_index()]);
}"""


@contextlib.contextmanager
def deterministic(warn_only=False):
    torch.use_deterministic_algorithms(True, warn_only=warn_only)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def with_gradients(outs, leaves):
    return [*outs, *torch.autograd.grad(sum(out.square().sum() for out in outs), leaves)]


def crowded_cells(device, size):
    """Several rows on each cell, through every sparse op."""
    indices = torch.randint(6, (300 * size, 4), device=device)
    features, weight = (torch.randn(s, device=device, requires_grad=True) for s in ((len(indices), 8), (8, 3, 3, 3, 8)))
    sites = sparse.Sites(indices, (6, 6, 6), 6)
    same, down = sparse.submanifold(sites, 3), sparse.strided(sites, 3, 2, 1)
    outs = [sparse.convolve(features, weight, each) for each in (same, down, sparse.transposed(sites, 3, 2))]
    outs += [sparse.convolve(outs[1], weight, down.reversed())]
    outs += [pool(features, each) for pool in (sparse.max_pool, sparse.average_pool) for each in (same, down)]
    x = spconv.SparseConvTensor(features, indices.int(), [6] * 3, 6)
    outs += [x.dense(), spconv.SparseGlobalAvgPool()(x), spconv.functional.sparse_add(x, x).features]
    return [down.target.indices, down.table(), *with_gradients(outs, (features, weight))]


def voxels(device, size):
    return sparse.voxelize(torch.rand(2000 * size, 4, device=device), [0] * 3, [0.2] * 3, [5] * 3, 100, 7)


def listed_splats(device, size):
    """In pairs at equal depths."""
    inputs = [value.to(device) for value in random_scene(100 * size, 1)]
    inputs[0][1::2] = inputs[0][::2]
    splats = splat.project(*inputs, *SIZE, sh_degree=0)
    lists, untouched = list_tiles(splats, *SIZE, False, None), torch.ones(1, *SIZE[::-1], device=device)
    found = contributions(splats.means2d, splats.shapes, untouched, lists, 0, len(lists.keys))
    means2d = splats.means2d.requires_grad_()
    splat.blend(splats, *SIZE, absgrad=True)[0].square().sum().backward()
    return [*found, means2d.grad, means2d.absgrad, splat.neighbour_distances(inputs[0])]


def tied_fragments(device, size):
    """All at one depth, more than a pixel keeps, and each with a partner."""
    corners = torch.randn(40 * size, 3, 3, device=device).index_fill(2, torch.tensor([2], device=device), 1)
    options = {"faces_per_pixel": 4, "blur_radius": 0.05, "partners": torch.arange(len(corners), device=device) ^ 1}
    ids, *outs = geometry.rasterize_fragments(corners.requires_grad_(), (12, 12), **options)
    return [ids, *with_gradients(outs, corners)]


def long_attention(device, size):
    """Enough keys for a fused backward pass to split them."""
    dtype, windows = torch.half if device.type == "cuda" else None, attention.Sequences([0, 30 * size, 100 * size])
    q, k, v = (torch.randn(windows.total, 2, 32, device=device, dtype=dtype, requires_grad=True) for _ in range(3))
    outs = [attention.attend_varlen(q, k, v, windows, window=window) for window in (None, (9, 9))]
    outs += [attention.attend(q[None], k[None], v[None], causal=causal) for causal in (False, True)]
    return with_gradients(outs, (q, k, v))


CASES = {name: lambda device, size, make=make: make(device, size)() for name, make in STEPS.items()}
CASES |= {case.__name__: case for case in (crowded_cells, voxels, listed_splats, tied_fragments, long_attention)}


def run(case, device, size):
    torch.manual_seed(0)
    return [value.detach().cpu() for value in CASES[case](device, size)]


def all_equal(runs):
    return all(torch.equal(a, b) for other in runs[1:] for a, b in zip(runs[0], other, strict=True))


@pytest.mark.parametrize("case", sorted(CASES.keys() - {"mesh", "splat"}))  # those are in test_deterministic.py
def test_the_order_of_lanes_and_blocks_changes_no_bit(case):
    runs = []
    for order, warn_only in (("forward", False), ("reverse", True)):
        with deterministic(warn_only), serving(cpu := torch.device("cpu"), CpuBackend(32, order)):
            runs.append(run(case, cpu, 1))
    assert all_equal(runs)


@pytest.mark.parametrize("case", ["sparse", "crowded_cells"])
def test_the_cpus_threads_change_no_bit(case):
    with deterministic():
        assert all_equal([run(case, torch.device("cpu"), 8) for _ in range(2)])


@pytest.mark.filterwarnings("error:.*determinis")
@pytest.mark.parametrize("warn_only", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_it_repeats_on_the_gpu_without_a_warning(case, warn_only, gpu, monkeypatch):
    if warn_only and "attention" in case:
        pytest.skip("PyTorch's fused kernels then keep their quicker backward pass, and warn once in a process")
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # or else PyTorch refuses its matrix product
    with deterministic(warn_only):
        assert all_equal([run(case, gpu, 40) for _ in range(5)])


@pytest.mark.parametrize("compiled_under_it", [False, True])
def test_a_graph_orders_its_sums_whenever_it_was_compiled(compiled_under_it, fast_device):
    total = any3d.register_op("total", TOTAL, lambda x: (), launch=lambda x: {"threads": x.numel()}, zeroed=True)
    graph, x = any3d.Graph(), torch.randn(50_000, device=fast_device)
    graph.set_outputs(graph.custom_op(total, graph.input("x", x.shape)))
    with deterministic() if compiled_under_it else contextlib.nullcontext():
        compiled = any3d.Session(fast_device).compile(graph)
    with deterministic():
        assert all_equal([(total(x),), compiled.run(x=x), compiled.run(x=x.flip(0))])
    torch.testing.assert_close(compiled.run(x=x)[0], x.sum(), atol=0.05, rtol=0)


def test_a_captured_step_repeats_or_says_that_it_was_recorded_too_early(gpu):
    step = STEPS["mesh"](gpu, 40)
    early = any3d.capture(step)
    with deterministic():
        captured = any3d.capture(step)
        assert all_equal([step(), captured(), captured()])
        with pytest.raises(RuntimeError, match="does not have a deterministic implementation"):
            early()
    with deterministic(warn_only=True), pytest.warns(UserWarning, match="does not have a deterministic implementation"):
        assert torch.equal(early()[0], step()[0])
