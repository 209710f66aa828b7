import pytest
import torch

import any3d
from rlx import TRIPLE

POWER = """
KERNEL power(const T* in, T* out, int exponent, i64 in_numel) {
  const i64 i = thread_index();
  if (i >= in_numel) return;
  T product = 1;
  for (int k = 0; k < exponent; k++) product *= in[i];
  out[i] = product;
}"""
COLUMN_STATS = """
KERNEL column_stats(const float* x, const float* weights, float* sums, int* positives, i64 x_size0) {
  const i64 row = thread_index();
  for (int c = 0; c < COLUMNS && row < x_size0; c++)
    atomicAdd(sums + c, weights[row] * x[row * COLUMNS + c]), atomicAdd(positives + c, x[row * COLUMNS + c] > 0);
}"""


@pytest.fixture
def power():
    op = any3d.register_op("power", POWER, lambda x, n: x, lambda grad, x, n, out: grad * n * op(x, n - 1))
    return op


@pytest.fixture
def column_stats():
    def infer(x, weights):
        if len(x) != 2 or weights != x[:1]:
            raise ValueError("one weight for each row")
        return [x[1:], x[1:]]

    def backward(grad_sums, grad_positives, x, weights, sums, positives):
        return weights[:, None] * grad_sums, x @ grad_sums

    launch = lambda x, weights: {"threads": x[0], "COLUMNS": x[1]}  # noqa: E731
    return any3d.register_op("tests::column_stats", COLUMN_STATS, infer, backward, launch=launch, zeroed=True)


def test_first_and_second_derivatives(power, fast_device):
    x = torch.randn(3, 2, dtype=torch.float64, device=fast_device, requires_grad=True)
    torch.testing.assert_close(power(x.T, exponent=3), x.T**3)
    assert torch.autograd.gradcheck(power, (x, 3)) and torch.autograd.gradgradcheck(power, (x, 3))


def test_several_outputs_that_start_as_zeros(column_stats, device):
    x, weights = (
        torch.randn(300, 3, device=device, requires_grad=True),
        torch.rand(300, device=device, requires_grad=True),
    )
    sums, positives = column_stats(x, weights)
    got, want = ([out, *torch.autograd.grad(out.square().sum(), (x, weights))] for out in (sums, weights @ x))
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)
    assert positives.dtype == torch.int32 and positives.tolist() == (x > 0).sum(0).tolist()


def test_opcheck(power, column_stats, fast_device):
    x, weights = (torch.randn(shape, device=fast_device, requires_grad=True) for shape in [(5, 3), (5,)])
    for op, arguments in (torch.ops.custom.power, (x, 2)), (torch.ops.tests.column_stats, (x, weights)):
        assert {*torch.library.opcheck(op, arguments).values()} == {"SUCCESS"}


def test_it_compiles_as_one_graph_for_any_size(power, fast_device):
    compiled = torch.compile(lambda x: power(x + 1, 2).sum(), fullgraph=True, dynamic=True, backend="aot_eager")
    for size in (3, 7):
        x = torch.randn(size, device=fast_device, requires_grad=True)
        torch.testing.assert_close(torch.autograd.grad(compiled(x), x)[0], 2 * (x + 1))


def test_registering_a_name_again_takes_effect_everywhere():
    old, x = any3d.register_op("again", TRIPLE, lambda x: x), torch.ones(4)
    compiled = torch.compile(lambda x: old(x) + 1, fullgraph=True, backend="aot_eager")
    assert compiled(x).tolist() == [4] * 4
    new = any3d.register_op("again", TRIPLE.replace("3.0f", "5.0f"), lambda x: [x[0] // 2])
    assert [each(x).tolist() for each in (new, old, compiled)] == [[5, 5], [5, 5], [6, 6]]


def test_an_rlx_kernel_outside_a_graph(device):
    source = TRIPLE.replace("3.0f * arena[in0_off + i]", "arena[in0_off + i] * arena[in1_off] + n_inputs + in2_len")
    op = any3d.register_op("rlx_product", source, lambda a, b: a, lambda grad, a, b, out: (grad * b, None))
    a = torch.tensor([[1.0, 2], [3, 4]], device=device, requires_grad=True)
    out = op(a.T, torch.tensor([10.0], device=device))
    assert out.tolist() == [[12, 32], [22, 42]] and torch.autograd.grad(out.sum(), a)[0].tolist() == [[10, 10]] * 2


def test_empty_input_gives_empty_output(power):
    assert power(torch.ones(0, 3), 2).shape == (0, 3)


def test_wrong_calls_are_named(column_stats):
    x = torch.ones(2, 3)
    with pytest.raises(RuntimeError, match="missing value for argument 'weights'"):
        column_stats(x)
    with pytest.raises(TypeError, match=r"weights must be torch\.float32, got torch\.float64"):
        column_stats(x, x[:, 0].double())
    with pytest.raises(ValueError, match="weights must be on cpu"):
        column_stats(x, x[:, 0].to("meta"))
    with pytest.raises(ValueError, match="one weight for each row"):
        column_stats(x, x)


def test_wrong_definitions_are_named():
    x = torch.ones(2, requires_grad=True)
    with pytest.raises(ValueError, match="must read a const pointer"):
        any3d.register_op("bad", "KERNEL k(float* x, float* out) {}", lambda x: x)
    with pytest.raises(ValueError, match="must be an identifier"):
        any3d.register_op("two words", POWER, lambda x, n: x)
    with pytest.raises(ValueError, match="infer must return a shape for out, got 2"):
        any3d.register_op("bad", POWER, lambda x, n: x[0])(x, 2)
    with pytest.raises(ValueError, match="a gradient or None for each of in, got 2"):
        any3d.register_op("bad", POWER, lambda x, n: x, lambda grad, *rest: (grad, None))(x, 2).sum().backward()
    with pytest.raises(RuntimeError, match="no autograd formula"):
        any3d.register_op("bad", POWER, lambda x, n: x)(x, 2).sum().backward()


def test_launch_and_infer_may_follow_a_setting_that_changes(fast_device):
    setting = {"FACTOR": 2}
    kernel = """
    KERNEL k(const float* x, float* out, i64 out_numel) {
      if (thread_index() < out_numel) out[thread_index()] = FACTOR * x[0];
    }"""
    op = any3d.register_op("follows", kernel, lambda x: [setting["FACTOR"]], launch=lambda x: setting)
    x = torch.ones(1, device=fast_device)
    assert op(x).tolist() == [2, 2]
    setting["FACTOR"] = 3
    assert op(x).tolist() == [3, 3, 3]
