import gc
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import scenes
from any3d import mesh
from any3d.runtime.spares import drop_spares
from stress.steps import STEPS, assert_same, families, mesh_step


def live_objects_and_bytes(device):
    drop_spares()
    gc.collect()
    return len(gc.get_objects()), torch.cuda.memory_allocated() if device.type == "cuda" else 0


@families
def test_many_steps_leak_nothing(family, fast_device):
    on_cpu = 200 if family == "attention" else 1000
    step, steps = STEPS[family](fast_device), 10_000 if fast_device.type == "cuda" else on_cpu
    first = step()
    objects, size = live_objects_and_bytes(fast_device)
    for _ in range(steps):
        step()
    objects_after, size_after = live_objects_and_bytes(fast_device)
    assert objects_after - objects < steps / 10 and size_after == size
    assert_same(step(), first)


def test_ever_new_sizes_leak_nothing():
    counts = []
    for sizes in (range(1, 400), range(400, 1200)):
        for size in sizes:
            mesh.rasterize(torch.ones(1, size, 4), torch.zeros(1, 3, dtype=torch.int32), (2, 2))
        counts.append(live_objects_and_bytes(torch.device("cpu"))[0])
    assert counts[1] - counts[0] < 100


@families
def test_running_out_of_memory_is_pytorchs_error_and_the_next_call_works(family, gpu):
    small, large = STEPS[family](gpu), STEPS[family](gpu, 4000)
    want = small()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**25) / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(torch.cuda.OutOfMemoryError):
            large()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert_same(small(), want)
    assert all(result.isfinite().all() for result in large())


def test_forked_data_loaders_may_render():
    step = mesh_step("cpu", 100)
    want = step()  # so that the parent has started its threads
    loader = torch.utils.data.DataLoader(
        range(4), None, num_workers=2, collate_fn=lambda _: step(), multiprocessing_context="fork"
    )
    for got in loader:
        assert_same(got, want)


def test_ddp_under_torchrun():
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    assert subprocess.call([*command, Path(__file__).with_name("two_ranks.py")], timeout=120) == 0


@scenes.large
def test_20_million_triangles_equal_the_depth_merge_of_their_chunks(gpu):
    count = 20_000_000
    pos = torch.rand(count, 1, 4, device=gpu) * 2 - 1 + torch.randn(count, 3, 4, device=gpu) * 2e-3
    pos[..., 3] = 1
    pos, tri = pos.view(1, -1, 4), torch.arange(3 * count, device=gpu, dtype=torch.int32).view(-1, 3)

    def depths(part):
        rast = mesh.rasterize(pos, part, (512, 512))[0]
        return rast[..., 2].where(rast[..., 3] > 0, 2)

    merged = torch.stack([depths(part) for part in tri.chunk(4)]).amin(0)
    # The winner is chosen on rounded vertices, so of two that nearly tie it may be the farther.
    assert ((depths(tri) - merged).abs() < 1e-2).float().mean() > 0.999 and (merged < 2).float().mean() > 0.99


@scenes.large
def test_a_quad_covers_8192_squared_pixels_and_gets_their_whole_gradient(gpu):
    pos = torch.tensor([[[-1.0, -1, 0, 1], [1, -1, 0, 1], [1, 1, 0, 1], [-1, 1, 0, 1]]], device=gpu)
    tri, attr = torch.tensor([[0, 1, 2], [0, 2, 3]], device=gpu), torch.ones(4, 1, device=gpu, requires_grad=True)
    image = mesh.interpolate(attr, mesh.rasterize(pos, tri, (8192, 8192))[0], tri)[0]
    assert (image - 1).abs().max() < 1e-6
    want = torch.tensor([[1 / 3], [1 / 6], [1 / 3], [1 / 6]], device=gpu)
    torch.testing.assert_close(torch.autograd.grad(image.mean(), attr)[0], want, rtol=1e-2, atol=0)
