import itertools
import random
from math import inf, nan

import pytest
import torch
from torch.testing import assert_close

import any3d
import scenes
from any3d import mesh, splat
from any3d.custom.capture import _close, _same
from any3d.custom.effects import Effects
from any3d.errors import CaptureError
from any3d.splat.twins.scene import random_scene
from conftest import GPU
from custom.graph_stand_in import capturing_on_the_cpu
from rlx import TRIPLE


@pytest.fixture(params=["stand-in", GPU])
def capturing(request):
    """A device on which `capture` records and replays."""
    if request.param == "gpu":
        yield torch.device("cuda:0")
    else:
        with capturing_on_the_cpu() as device:
            yield device


def test_on_the_cpu_it_is_the_function_itself():
    assert any3d.capture(torch.neg, torch.ones(1)) is torch.neg


def test_a_trial_call_is_undone(fast_device):
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3)).to(fast_device)
    optimiser, effects = torch.optim.SGD(model.parameters(), 0.1), Effects()
    model[0].weight.grad = torch.ones(3, 3, device=fast_device)
    before = {name: value.clone() for name, value in model.state_dict().items()}
    with effects.noted():
        model(torch.randn(5, 3, device=fast_device)).exp().sum().backward()
        optimiser.step()
    assert not torch.equal(model[0].weight, before["0.weight"])
    effects.undo()
    assert_close(dict(model.state_dict()), before)
    assert (model[0].weight.grad == 1).all() and model[0].bias.grad is None


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.complex64], ids=str)
def test_a_value_that_is_not_finite_matches_only_itself(dtype, fast_device):
    for a, b in itertools.product([0.0, nan, inf, -inf], repeat=2):
        got, rounded, wrong, want = (
            torch.tensor(values, dtype=dtype, device=fast_device)
            for values in ([a, 2048], [a, 2050], [a, 9], [b, 2048])
        )
        assert _same(got, want) == _close(got, want) == _close(rounded, want) == (a is b or a == b)
        assert not _same(rounded, want) and not _close(wrong, want)


def test_a_mesh_step_replays_on_new_vertices(capturing):
    (pos, tri), tex = scenes.torus(capturing), torch.rand(1, 64, 64, 3, device=capturing, requires_grad=True)
    uv, other = (
        torch.rand(pos.shape[-2], 2, device=capturing),
        scenes.torus(capturing, distance=1.2)[0].requires_grad_(),
    )

    def step(pos, options):
        rast, rast_db = mesh.rasterize(pos, tri, options["size"])
        image = mesh.antialias(mesh.texture(tex, *mesh.interpolate(uv, rast, tri, rast_db, "all")), rast, pos, tri)
        return {"image": image, "grads": torch.autograd.grad(image.square().mean(), (pos, tex))}

    options, original = {"size": (64, 48)}, pos.clone()
    captured = any3d.capture(step, pos.requires_grad_(), options)
    results = [captured(each, options) for each in (pos, other, pos)]
    assert_close(results, [step(each, options) for each in (pos, other, pos)], rtol=1e-3, atol=1e-4)
    assert torch.equal(pos, original)


@pytest.mark.parametrize("clears", [False, True])
def test_backward_leaves_the_gradients_that_an_ordinary_call_would(clears, capturing):
    def run(wrap):
        torch.manual_seed(0)
        weight, x, y = (torch.randn(4, device=capturing, requires_grad=True) for _ in range(3))

        def step(x):
            weight.grad = None if clears else weight.grad
            (weight * x).square().sum().backward()

        call, seen = wrap(step, x), [x.grad, weight.grad]
        for value in (x, x, y):
            call(value)
            seen += [weight.grad.clone(), value.grad.clone()]
        weight.grad = None
        call(x)
        return [*seen, weight.grad, x, y]

    assert_close(run(any3d.capture), run(lambda step, x: step))


def test_an_optimiser_steps_inside_it(capturing):
    def train(wrap):
        weight, goal = torch.zeros(4, device=capturing, requires_grad=True), torch.arange(4.0, device=capturing)
        optimiser = (
            torch.optim.Adam([weight], 0.1, capturable=True) if weight.is_cuda else torch.optim.SGD([weight], 0.1, 0.9)
        )

        def step(weight, goal):
            optimiser.zero_grad()
            (loss := (weight - goal).square().sum()).backward()
            optimiser.step()
            return loss.detach()

        step(weight, goal)  # so that the optimiser has made its state
        call = wrap(step, weight, goal)
        return [call(weight, goal + i) for i in range(10)], weight

    assert_close(train(any3d.capture), train(lambda step, *examples: step))


def test_kernels_ops_and_graphs_that_write_their_input(gpu):
    triple, graph = any3d.register_op("triple", TRIPLE, lambda x: x), any3d.Graph()
    graph.set_outputs(graph.custom_op(triple, graph.input("x", [64])))
    compiled = any3d.Session(gpu).compile(graph)
    add_one, x = any3d.Kernel("KERNEL k(float* x) { x[thread_index()] += 1; }", block=64), torch.ones(64, device=gpu)
    captured = any3d.capture(lambda x: (add_one(x), compiled.run(x=triple(x))[0])[1], x)
    assert [captured(x)[0].item() for _ in range(2)] == [18, 27] and x[0] == 3


def test_a_nan_that_a_bare_kernel_writes_is_undone_and_then_replayed(gpu):
    spoil = any3d.Kernel("KERNEL k(float* x, float value) { x[thread_index()] = value; }", block=64)
    weight, other = torch.zeros(64, device=gpu, requires_grad=True), torch.zeros(64, device=gpu)
    captured = any3d.capture(lambda *inputs: [spoil(x, nan) for x in inputs], weight, other)
    assert not weight.any() and not other.any()
    captured(weight, other)
    assert weight.isnan().all() and other.isnan().all()


def test_random_numbers_are_drawn_anew(capturing):
    captured = any3d.capture(torch.rand_like, x := torch.ones(9, device=capturing))
    assert not torch.equal(captured(x), captured(x))


def test_what_cannot_be_captured_is_refused_and_leaves_the_device_working(gpu):
    x = torch.rand(5, 3, device=gpu)
    with pytest.raises(CaptureError, match=r"(?s)waits for the GPU at .*test_capture.py.*x\[x > 0.5\]"):
        any3d.capture(lambda x: x[x > 0.5], x)
    with pytest.raises(CaptureError, match=r"waits for the GPU at .*neighbours\.py"):
        any3d.capture(splat.neighbour_distances, x)
    with pytest.raises(CaptureError, match="ranges must be on cuda"):
        any3d.capture(lambda x: mesh.rasterize(x.new_ones(3, 4), x.int(), (4, 4), torch.tensor([[0, 1]])), x)
    assert torch.equal(any3d.capture(torch.neg, x)(x), -x) and torch.rand(1, device=gpu) < 1


def test_changed_arguments_are_named(capturing):
    captured = any3d.capture(torch.mul, x := torch.ones(3, device=capturing), 2)
    for arguments, message in [
        ((x[:2], 2), r"\(3,\).*got \(\(2,\)"),
        ((x.half(), 2), "float16"),
        ((x, 3), "captured as 2, got 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            captured(*arguments)
    with pytest.raises(TypeError, match="takes 2 arguments, got 1"):
        captured(x)


def test_a_function_that_depends_on_pythons_state_is_refused(capturing):
    x, counter = torch.rand(5, 3, device=capturing), itertools.count()
    with pytest.raises(CaptureError, match="differs from an ordinary call"):
        any3d.capture(lambda x: x + next(counter), x)
    factors = iter([0.0, 0.0, nan])  # the third call is the one that is recorded
    with pytest.raises(CaptureError, match="differs from an ordinary call"):
        any3d.capture(lambda x: x * next(factors), x)
    with pytest.raises(CaptureError, match="can only give tensors"):
        any3d.capture(lambda x: random.random(), x)


def test_a_whole_splat_step_is_captured(capturing):
    def trainer():
        torch.manual_seed(0)
        means, quats, scales, opacities, coefficients, *camera = (each.to(capturing) for each in random_scene(100))
        values = means, quats, scales.log(), opacities.logit(), coefficients[:, :1], coefficients[:, 1:4]
        raw = splat.RawGaussians(*(each.clone().requires_grad_() for each in values))
        optimiser = splat.Adam(raw, lr=0.01, eps=1e-6, decay=0.8)

        def step(target):
            frame = splat.render_raw(raw, *camera, 40, 30, sh_degree=1, capacity=4000)
            (loss := any3d.image.photometric_loss(frame.images, target)).backward()
            optimiser.step(visible=frame.visible())
            optimiser.zero_grad()
            return loss

        return step

    targets = torch.rand(4, 2, 30, 40, 3, device=capturing)
    replay, eager = any3d.capture(trainer(), targets[0]), trainer()
    assert_close([replay(each) for each in targets], [eager(each).detach() for each in targets])
