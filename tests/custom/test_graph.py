import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import any3d
from any3d.custom import arena
from rlx import TRIPLE

MIX = """
KERNEL mix(const T* a, const T* b, T* sum, T* mirror, int step, i64 a_numel, i64 b_numel, i64 sum_numel) {
  const i64 i = thread_index();
  if (i < sum_numel) sum[i] = a[i % a_numel] + b[i % b_numel] + step, mirror[i] = a[a_numel - 1 - i % a_numel];
}"""
COUNT = "KERNEL count(const float* x, int* total, int x_numel) { if (thread_index() < x_numel) atomicAdd(total, 1); }"


@pytest.fixture(autouse=True)
def ops():
    any3d.register_op("triple", TRIPLE, lambda x: x)
    any3d.register_op("count", COUNT, lambda x: (), launch=lambda x: {"threads": x.numel()}, zeroed=True)
    return any3d.register_op("mix", MIX, lambda a, b, step: [[step * 37]] * 2)


def chain(length, size=8):
    graph = any3d.Graph()
    value = graph.input("x", [size])
    for _ in range(length):
        value = graph.custom_op("triple", value)
    graph.set_outputs(value)
    return graph


def test_an_rlx_kernel_triples_eight_floats(every_device):
    compiled = any3d.Session(every_device).compile(chain(1))
    given = [list(range(8)), np.ones(8, np.float32), torch.full([8], 2.0, device=every_device)]
    results = [compiled.run(x=x)[0].tolist() for x in given]
    assert results == [list(range(0, 24, 3)), [3] * 8, [6] * 8]


@pytest.mark.parametrize("length", [1, 2, 50])
def test_a_chain_needs_two_buffers_however_long(length, fast_device):
    compiled = any3d.Session(fast_device).compile(chain(length, 1024))
    assert compiled.arena_bytes == 2 * 4096
    torch.testing.assert_close(compiled.run(x=torch.ones(1024))[0].cpu(), torch.full([1024], 3.0**length))


@pytest.mark.parametrize("seed", range(200))
def test_live_buffers_never_overlap(seed):
    draw, buffers = random.Random(seed), []
    for _ in range(draw.randint(1, 40)):
        first = draw.randrange(20)
        buffers.append(
            arena.Buffer(draw.choice([0, 1, 256, 257, draw.randrange(5000)]), first, first + draw.choice([0, 1, 2, 9]))
        )
    offsets, total = arena.place(buffers)
    assert all(
        at % arena.ALIGNMENT == 0 and at + buffer.size <= total for at, buffer in zip(offsets, buffers, strict=True)
    )
    for (at, a), (other_at, b) in itertools.combinations(zip(offsets, buffers, strict=True), 2):
        together = max(a.first_step, b.first_step) <= min(a.last_step, b.last_step)
        assert not together or max(at, other_at) >= min(at + a.size, other_at + b.size)


@pytest.mark.parametrize("seed", range(8))
def test_a_random_graph_gives_what_its_ops_give_one_by_one(seed, ops, fast_device):
    draw, graph = random.Random(seed), any3d.Graph()
    inputs = {name: torch.randint(99, [size], device=fast_device) for name, size in (("a", 5), ("b", 300), ("self", 1))}
    known = {graph.input(name, tensor.shape, torch.int64): tensor for name, tensor in inputs.items()}
    for _ in range(25):
        a, b, step = *draw.choices(list(known), k=2), draw.randint(1, 9)
        known.update(zip(graph.custom_op(ops, a, step=step, b=b), ops(known[a], known[b], step), strict=True))
    graph.set_outputs(*draw.choices(list(known), k=5))
    compiled = any3d.Session(fast_device).compile(graph)
    for _ in range(2):
        assert all(
            torch.equal(got, known[value]) for got, value in zip(compiled.run(**inputs), graph.outputs, strict=True)
        )


def test_zeroed_outputs_start_afresh_and_threads_take_turns(fast_device):
    graph = chain(3)
    graph.set_outputs(*graph.outputs, graph.custom_op("count", *graph.outputs))
    compiled = any3d.Session(fast_device).compile(graph)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: compiled.run(x=[i] * 8), range(20)))
    assert [(values[0].item(), count.item()) for values, count in results] == [(27 * i, 8) for i in range(20)]


def test_a_graph_takes_the_ops_as_they_are_when_it_is_compiled():
    graph = chain(1, 1)
    before = any3d.Session("cpu").compile(graph)
    any3d.register_op("triple", TRIPLE.replace("3.0f", "4.0f"), lambda x: x)
    assert [each.run(x=[1])[0].item() for each in (before, any3d.Session("cpu").compile(graph))] == [3, 4]


def test_an_empty_input(fast_device):
    assert any3d.Session(fast_device).compile(chain(2, 0)).run(x=[])[0].shape == (0,)


def test_a_run_is_one_replay_with_no_copy_or_wait_between_nodes(gpu):
    compiled, x = any3d.Session(gpu).compile(chain(20)), torch.ones(8, device=gpu)
    with torch.profiler.profile() as profile:
        compiled.run(x=x)
    events = sorted(profile.events(), key=lambda event: event.time_range.start)
    on_gpu = [event.name for event in events if event.device_type == torch.autograd.DeviceType.CUDA]
    calls = [
        event.name[4:].lstrip("_")
        for event in events
        if event.name.startswith("cuda") and "Capturing" not in event.name
    ]
    assert on_gpu[1:-1] == ["rlx_custom"] * 20 and "DtoD" in on_gpu[0] and "DtoD" in on_gpu[-1]
    assert [call for call in calls if call != "DriverGetVersion"][:3] == ["MemcpyAsync", "GraphLaunch", "MemcpyAsync"]


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ({}, TypeError, "takes the inputs x, got none"),
        ({"x": [0] * 8, "y": 1}, TypeError, "got x, y"),
        ({"x": [0] * 9}, ValueError, r"x was compiled with shape \[8\], got \[9\]"),
        ({"x": np.zeros(8)}, TypeError, r"x must be torch\.float32, got torch\.float64"),
        ({"x": torch.zeros(8, device="meta")}, ValueError, "x must be on cpu"),
    ],
)
def test_a_wrong_input_is_named(inputs, error, message):
    with pytest.raises(error, match=message):
        any3d.Session("cpu").compile(chain(1)).run(**inputs)


def test_a_wrong_graph_is_named():
    graph, session = any3d.Graph(), any3d.Session("cpu")
    x = graph.input("x", [2], torch.int32)
    with pytest.raises(ValueError, match=r"there is no op 'absent'; .*triple"):
        graph.custom_op("absent", x)
    with pytest.raises(TypeError, match="mix takes a, b, step, got 2 by position"):
        graph.custom_op("mix", x, x)
    with pytest.raises(TypeError, match="in0 must be a value of this graph"):
        graph.custom_op("triple", *chain(1).outputs)
    with pytest.raises(ValueError, match="no outputs"):
        session.compile(graph)
    graph.set_outputs(graph.custom_op("triple", x))
    with pytest.raises(TypeError, match=r"in0 must be torch\.float32, got torch\.int32"):
        session.compile(graph)


def test_an_arena_too_large_for_32_bit_offsets_is_refused_before_it_is_allocated():
    with pytest.raises(ValueError, match="32-bit offsets reach 4294967295 floats, and the arena needs 4294967296"):
        any3d.Session("cpu").compile(chain(1, 2**31))


def test_is_available():
    assert any3d.is_available("cpu")
    assert any3d.is_available("rocm") + any3d.is_available("cuda") == torch.cuda.is_available()
    with pytest.raises(ValueError, match="one of 'cpu', 'cuda', 'rocm'"):
        any3d.is_available("metal")
    with pytest.raises(ValueError, match="has no device rocm:99"):
        any3d.Session("rocm:99")
