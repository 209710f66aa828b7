"""The four ops together: input formats, empty input, repeatability, streams and graphs."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import scenes
from any3d import mesh
from any3d.checking import relative_error
from any3d.mesh import twins

needs_caching_allocator = pytest.mark.skipif(
    "PYTORCH_NO_CUDA_MEMORY_CACHING" in os.environ, reason="without PyTorch's cache, every allocation waits for the GPU"
)


def inputs(device):
    pos, tri = scenes.torus(device)
    return pos, tri, torch.rand(pos.shape[1], 2, device=device), torch.rand(1, 12, 20, 3, device=device)


def render(pos, tri, uv, tex, resolution=(24, 28), ranges=None):
    rast, rast_db = mesh.rasterize(pos, tri, resolution, ranges)
    color = mesh.texture(tex, *mesh.interpolate(uv, rast, tri, rast_db, "all"), max_mip_level=2) * (rast[..., 3:] > 0)
    return mesh.antialias(color, rast, pos, tri)


def step(pos, tri, uv, tex, **options):
    """The image and its gradients."""
    pos, uv, tex = (value.detach().requires_grad_() for value in (pos, uv, tex))
    image = render(pos, tri, uv, tex, **options)
    return image.detach(), *torch.autograd.grad(image.square().sum(), (pos, uv, tex))


def assert_same_step(got, want):
    assert torch.equal(got[0], want[0])
    assert all(relative_error(a, b) < 1e-5 for a, b in zip(got[1:], want[1:], strict=True))


@pytest.mark.parametrize("widths", [range(1, 25), range(25, 49), range(49, 73), (180, 182)], ids=str)
def test_every_width_matches_the_twins(widths, device):
    pos, tri, uv, tex = inputs(device)
    for width in widths:
        ids = mesh.rasterize(pos, tri, (5, width))[0][..., 3].cpu()

        def twin(pos, uv, tex, ids=ids):
            rast, rast_db = twins.rasterize(pos, tri.cpu(), ids)
            color = twins.texture(tex, *twins.interpolate(uv, rast, tri.cpu(), rast_db, "all"), max_mip_level=2)
            return twins.antialias(color * (ids[..., None] > 0), rast.detach(), pos, tri.cpu())

        scenes.assert_matches_twin(
            lambda pos, uv, tex, width=width: render(pos, tri, uv, tex, (5, width)), twin, [pos, uv, tex], 1e-4, 1e-3
        )


@pytest.mark.parametrize(("batch", "vertices", "triangles"), [(2, 0, 0), (2, 112, 0), (2, 0, 224), (0, 112, 224)])
def test_an_empty_mesh_gives_background_and_zero_gradients(batch, vertices, triangles, device):
    pos, tri, uv, tex = inputs(device)
    pos, tri, uv = pos[:batch, :vertices], tri[:triangles], uv[:vertices]
    results = step(pos, tri, uv, tex)
    assert [value.shape for value in results] == [(batch, 24, 28, 3), pos.shape, uv.shape, tex.shape]
    assert not any(value.any() for value in results)


def test_bad_triangles_and_the_backgrounds_zero_directions_change_no_pixel_and_spoil_no_gradient(device):
    (pos, tri), cube = scenes.torus(device, views=1), torch.rand(1, 6, 4, 4, 3, device=device)
    nan, inf, count = float("nan"), float("inf"), pos.shape[1]
    bad = [
        [[nan, 0, 0, 1], [1, 0, 0, 1], [0, 1, 0, 1]],
        [[0, -inf, 0, 1], [1, 0, 0, 1], [0, 1, 0, 1]],
        [[-1, -1, 0, 0], [1, -1, 0, 0], [0, 1, 0, 0]],  # at infinity
        [[0, 0, 0, 0], [1, 0, 0, 1], [0, 1, 0, 1]],  # at the eye
        [[-1, -1, -0.5, 1], [0, 0, 0.5, 1], [1, 1, -0.9, 1]],  # edge on
        [[0.25, 0.25, 0, 1]] * 3,
    ]
    spoiled = torch.cat([pos, pos.new_tensor(bad).view(1, -1, 4)], 1)
    extra, normals = count + torch.arange(3 * len(bad)).to(tri).view(-1, 3), torch.randn_like(spoiled[0, :, :3])

    def shade(pos, tri):
        pos, directions, tex = (value.detach().requires_grad_() for value in (pos, normals, cube))
        rast, rast_db = mesh.rasterize(pos, tri, (28, 28))
        color = mesh.texture(tex, *mesh.interpolate(directions, rast, tri, rast_db, "all"), boundary_mode="cube")
        image = mesh.antialias(color, rast, pos, tri)
        return image.detach(), *torch.autograd.grad(image.square().sum(), (pos, directions, tex))

    assert_same_step(shade(spoiled, torch.cat([tri, extra])), shade(spoiled, tri))


def test_strided_and_misaligned_views_work(device):
    def strided(value):
        return torch.stack([value, value], -1)[..., 1]

    def misaligned(value):
        return torch.cat([value.new_zeros(1), value.flatten()])[1:].view(value.shape)

    plain = inputs(device)
    for view in (strided, misaligned):
        assert_same_step(step(*map(view, plain)), step(*plain))
    assert_same_step(step(plain[0], plain[1].long(), *plain[2:]), step(*plain))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_inputs_are_computed_in_float32(dtype, device):
    pos, tri = scenes.torus(device, rings=70, sides=30)
    pos, uv, tex = (value.to(dtype) for value in (pos, pos[0, :, :2], torch.rand(1, 8, 8, 3, device=device)))
    with torch.autocast(device.type, dtype):
        image, *grads = step(pos, tri, uv, tex)
        ids = mesh.rasterize(pos, tri, (24, 28))[0][..., 3]
    want_image, *want_grads = step(pos.float(), tri, uv.float(), tex.float())
    assert torch.equal(image, want_image) and (ids[ids > 2048] % 2).any()
    for got, want in zip(grads, want_grads, strict=True):
        assert got.dtype == dtype and relative_error(got, want) < 2 * torch.finfo(dtype).eps


def test_forward_repeats_bit_for_bit(device):
    pos, tri, uv, tex = inputs(device)
    tri = torch.cat([tri, torch.cat([tri[:, :2], tri[:, 2:].roll(9, 0)], 1)])  # a third triangle on many edges
    first = render(pos, tri, uv, tex, (48, 48))
    assert all(torch.equal(render(pos, tri, uv, tex, (48, 48)), first) for _ in range(20))


def test_works_under_inference_mode(device):
    plain = inputs(device)
    with torch.inference_mode():
        image = render(*(value.clone() for value in plain))
    assert torch.equal(image, render(*plain))


def test_a_compiled_function_may_call_the_ops():
    pos, *rest = inputs("cpu")
    images = [
        function(pos.requires_grad_(), *rest)
        for function in (torch.compile(render, backend="aot_eager", fullgraph=True), render)
    ]
    assert_same_step(*[(image, *torch.autograd.grad(image.sum(), pos)) for image in images])


def test_a_second_derivative_is_an_error_and_not_a_zero():
    pos, tri, uv, tex = inputs("cpu")
    (grad,) = torch.autograd.grad(render(pos.requires_grad_(), tri, uv, tex).square().sum(), pos, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiate twice"):
        grad.sum().backward()


def test_threads_do_not_disturb_each_other(device):
    jobs = [inputs(device) for _ in range(12)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda job: step(*job), jobs))
    for job, result in zip(jobs, results, strict=True):
        assert_same_step(result, step(*job))


def test_work_goes_on_the_current_stream(gpu):
    pos, *rest = inputs(gpu)
    want, late, side = step(pos, *rest), torch.zeros_like(pos), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(200_000_000)
        got = step(late.copy_(pos), *rest)
    side.synchronize()
    assert_same_step(got, want)


@needs_caching_allocator
def test_no_call_waits_for_the_gpu(gpu):
    pos, *rest = inputs(gpu)

    def everything():
        step(pos, *rest)
        step(pos[0], *rest, ranges=torch.tensor([[0, 100], [100, 124]]))

    everything()
    torch.cuda.synchronize()
    torch.cuda._sleep(2_000_000_000)
    asleep = torch.cuda.current_stream().record_event()
    everything()
    assert not asleep.query()


@needs_caching_allocator
def test_a_training_step_can_be_captured_and_replayed_on_new_vertices(gpu):
    pos, *rest = inputs(gpu)
    step(pos, *rest)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = step(pos, *rest)
    pos.copy_(scenes.torus(gpu, distance=1.2)[0])
    graph.replay()
    assert_same_step(captured, step(pos, *rest))


def test_tensors_on_another_gpu_than_the_current_one(gpu):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    first = inputs(gpu)
    assert_same_step([value.to(gpu) for value in step(*(value.to("cuda:1") for value in first))], step(*first))
    assert torch.cuda.current_device() == 0


def test_a_tensor_that_was_replaced_before_the_backward_pass_is_an_error(fast_device):
    tex = torch.rand(1, 8, 8, 3, device=fast_device, requires_grad=True)
    uv = torch.rand(1, 4, 4, 2, device=fast_device, requires_grad=True)
    out = mesh.texture(tex, uv)
    tex.data = tex.data.half()
    with pytest.raises(TypeError, match=r"the saved tex .* got torch\.float16"):
        out.sum().backward()


def test_a_training_step_repeats_bit_for_bit_under_deterministic_algorithms(fast_device):
    job = inputs(fast_device)
    torch.use_deterministic_algorithms(True)
    try:
        first, *others = (step(*job) for _ in range(20))
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(all(map(torch.equal, first, other)) for other in others)
    assert_same_step(first, step(*job))
