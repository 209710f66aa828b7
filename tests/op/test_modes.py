"""Under each of PyTorch's modes, every op gives the right result or raises. None gives a wrong one in silence."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from any3d import mesh, points, sparse, splat
from any3d.op import OPS
from any3d.op.cases import CASES
from any3d.points import twins
from any3d.runtime import modes
from op.calls import TRACEABLE, TRAINED, as_function, has_fixed_sizes, loss_of, with_gradients

CPU = torch.device("cpu")
# These give lists whose order in memory depends on the threads, so only one thread repeats them.
UNORDERED = "build_topology", "list_tiles", "list_tiles_within"


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
    torch._dynamo.reset()


def refused_unless_traceable(name):
    return (
        contextlib.nullcontext() if name in TRACEABLE else pytest.raises(NotImplementedError, match="needs real values")
    )


def assert_same(got, want):
    assert len(got) == len(want) > 0
    for a, b in zip(got, want, strict=True):
        assert_close(
            a, b, rtol=1e-3, atol=1e-4 * b.double().abs().max().item() if b.is_floating_point() and b.numel() else 0
        )


def test_every_op_has_a_case():
    assert {case.op.name for case in CASES.values()} == set(OPS)


@pytest.mark.parametrize("name", TRACEABLE)
def test_opcheck(name, fast_device):
    if name in UNORDERED and fast_device.type != "cpu":
        pytest.skip("two calls differ in their order")
    case = CASES[name]
    sample = case.sample(fast_device)
    arguments = case.arguments(sample, fast_device)
    for key in case.trained(sample):
        arguments[key].requires_grad_()
    parts = ["test_schema", "test_autograd_registration", "test_faketensor", "test_aot_dispatch_dynamic"]
    if case.op.name in ("project", "project_surfels", "rasterize_fragments", "rasterize_points"):
        parts.pop()  # it adds all outputs into the first one's sum, which fails where that is an integer
    report = torch.library.opcheck(getattr(torch.ops.any3d, case.op.name), tuple(arguments.values()), test_utils=parts)
    assert set(report.values()) == {"SUCCESS"}


@pytest.mark.parametrize("name", CASES)
def test_it_compiles_as_one_graph_unless_its_sizes_depend_on_the_data(name, fast_device):
    if name in UNORDERED and fast_device.type != "cpu":
        pytest.skip("two calls differ in their order")
    function, tensors = as_function(name, fast_device)
    backend = "aot_eager" if fast_device.type == "cpu" else "inductor"  # which takes a minute to compile C++
    compiled = torch.compile(function, fullgraph=has_fixed_sizes(name), backend=backend)
    assert_same(with_gradients(compiled, tensors), with_gradients(function, tensors))


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("tracer", ["make_fx", "jit"])
@pytest.mark.filterwarnings("ignore")  # torch.jit warns of its own age, and of each size that is read
def test_a_traced_graph_computes_from_its_inputs(name, tracer):
    function, tensors = as_function(name, CPU)
    others = [tensor.detach() * 0.9 if tensor.is_floating_point() else tensor for tensor in tensors]
    with refused_unless_traceable(name):
        traced = (
            make_fx(function)(*others) if tracer == "make_fx" else torch.jit.trace(function, others, check_trace=False)
        )
        assert_same(with_gradients(traced, tensors), with_gradients(function, tensors))


@pytest.mark.parametrize("name", CASES)
def test_an_exported_program_computes_from_its_inputs(name):
    function, tensors = as_function(name, CPU)
    module = type("Module", (torch.nn.Module,), {"forward": lambda self, tensors: function(*tensors)})()
    others = [tensor.detach() * 0.9 if tensor.is_floating_point() else tensor for tensor in tensors]
    with refused_unless_traceable(name):
        exported = torch.export.export(module, (others,), strict=False).module()
        assert_same(exported(tensors), function(*tensors))


@pytest.mark.parametrize("name", CASES)
def test_fake_tensors_give_the_real_shapes(name):
    function, tensors = as_function(name, CPU)
    real = with_gradients(function, tensors)
    with refused_unless_traceable(name), FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True) as mode:
        fakes = with_gradients(function, [mode.from_tensor(tensor) for tensor in tensors])
        for fake, want in zip(fakes, real, strict=True):
            assert fake.dtype == want.dtype
            assert all(isinstance(a, torch.SymInt) or a == b for a, b in zip(fake.shape, want.shape, strict=True))


@pytest.mark.parametrize("name", CASES)
def test_a_mode_that_only_looks_on_changes_nothing(name):
    function, tensors = as_function(name, CPU)
    with FlopCounterMode(display=False):
        watched = with_gradients(function, tensors)
    with torch.inference_mode():
        inferred = function(*tensors)
    plain = with_gradients(function, tensors)
    assert_same(watched, plain)
    assert_same(inferred, plain[: len(inferred)])


@pytest.mark.parametrize("name", TRAINED)
def test_forward_mode_and_torch_func_are_refused(name):
    function, tensors = as_function(name, CPU)
    place = [tensor.requires_grad for tensor in tensors].index(True)
    first = tensors[place].detach()

    def of_one(value):
        return function(*tensors[:place], value, *tensors[place + 1 :])

    with forward_ad.dual_level():
        assert of_one(first)  # without a tangent there is nothing to lose
        with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
            of_one(forward_ad.make_dual(first, torch.ones_like(first)))
    for transformed in (
        lambda: torch.func.grad(lambda value: loss_of(of_one(value)))(first),
        lambda: torch.func.jvp(of_one, (first,), (first,)),
        lambda: torch.func.vmap(of_one)(first[None]),
    ):
        with pytest.raises(NotImplementedError, match=r"torch\.func"):
            transformed()


@pytest.mark.parametrize("name", [name for name in TRAINED if not CASES[name].op.backward_is_differentiable])
@pytest.mark.parametrize(
    "mode", [contextlib.nullcontext, lambda: FlopCounterMode(display=False)], ids=["eager", "library"]
)
def test_a_second_derivative_is_refused_even_where_the_incoming_gradient_is_constant(name, mode):
    function, tensors = as_function(name, CPU)
    leaf = next(tensor for tensor in tensors if tensor.requires_grad)
    with mode():
        total = sum(output.sum() for output in function(*tensors) if output.requires_grad)
    (gradient,) = torch.autograd.grad(total, leaf, create_graph=True)
    # Where the gradient does not depend on any input, it is a constant, and its derivative is rightly zero.
    is_linear = CASES[name].op.name == "average_pool"
    with contextlib.nullcontext() if is_linear else pytest.raises(NotImplementedError, match="no second derivative"):
        torch.autograd.grad(total + gradient.square().sum(), leaf)


@pytest.mark.parametrize(
    "mode", [contextlib.nullcontext, lambda: FlopCounterMode(display=False)], ids=["eager", "library"]
)
def test_the_second_derivative_of_knn_points_is_its_twins(mode, fast_device):
    clouds = [torch.rand(2, count, 3, device=fast_device, requires_grad=True) for count in (5, 7)]

    def eikonal(knn_points):
        with mode():
            total = knn_points(*clouds, 2)[0].sum()
        gradients = torch.autograd.grad(total, clouds, create_graph=True)
        return torch.autograd.grad(total + sum(gradient.square().sum() for gradient in gradients), clouds)

    assert_close(eikonal(points.knn_points), eikonal(twins.knn_points))


def test_a_fake_tensor_outside_its_mode_reaches_no_kernel():
    with FakeTensorMode():
        quats, scales, cells = torch.empty(900, 4), torch.empty(900, 3), torch.empty(900, 3, dtype=torch.int32)
    with pytest.raises(NotImplementedError, match="needs real values"):
        sparse.Sites(cells, (8, 8), 1)
    assert splat.covariance(quats, scales).shape == (900, 6)


def test_a_trace_from_before_autograd_holds_the_op():
    quats, scales = torch.rand(2, 9, 4), torch.rand(2, 9, 3)
    traced = make_fx(splat.covariance, pre_dispatch=True)(quats[0], scales[0])
    assert_close(traced(quats[1], scales[1]), splat.covariance(quats[1], scales[1]))


def test_a_call_that_is_nearly_a_repeat_is_checked_anew():
    attr, tri = torch.rand(4, 4), torch.tensor([[0, 1, 2]], dtype=torch.int32)
    rast = torch.tensor([0.2, 0.3, 0, 1]).repeat(1, 2, 2, 1)
    wanted = [mesh.interpolate(attr, rast, tri)[0] for _ in range(2)][1]
    shifted = torch.cat([attr.new_zeros(1), attr.flatten()])[1:].view(4, 4)
    for alike in attr.T.contiguous().T, shifted, torch._neg_view(-attr), attr.clone().requires_grad_(), attr.half():
        mesh.interpolate(attr, rast, tri)
        got = mesh.interpolate(alike, rast, tri)[0]
        assert torch.allclose(got, wanted, atol=1e-3) and got.requires_grad == alike.requires_grad
    for wrong, message in (rast.double(), "must be float32"), (rast.to("meta"), "must be on"), (None, "be a tensor"):
        with pytest.raises((TypeError, ValueError), match=message):
            mesh.interpolate(attr, wrong, tri)


def test_a_mode_on_another_thread_does_not_count_as_watching():
    with FakeTensorMode(), ThreadPoolExecutor(1) as pool:
        assert modes.is_watched() and not pool.submit(modes.is_watched).result()
