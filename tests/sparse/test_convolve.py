import math
import random

import pytest
import torch
import torch.nn.functional as F

from any3d import sparse
from any3d.checking import relative_error, worst_twin_error
from any3d.sparse import gather_mm, twins
from any3d.sparse.sum_rows import plan_sum_rows
from any3d.sparse.twins import random_indices
from scenes import large

TOLERANCE = {torch.float32: 1e-5, torch.float16: 1e-3, torch.bfloat16: 8e-3, torch.float64: 1e-13}


def to_dense(features, indices, shape):
    return features.new_zeros(2, *shape, features.shape[1]).index_put(indices.long().unbind(1), features).movedim(-1, 1)


def layer(device, count=300, shape=(6, 7, 8), channels=(18, 40), dtype=torch.float32, kernel=3):
    indices = random_indices(count, shape)
    neighbours = sparse.submanifold(sparse.Sites(indices.to(device), shape, 2), kernel)
    sizes = (count, channels[0]), (channels[1], *neighbours.window.size, channels[0]), (channels[1],)
    return neighbours, [torch.randn(size).to(device, dtype) for size in sizes]


def error_against_twin(neighbours, inputs, linked):
    return worst_twin_error(
        lambda features, weight, bias: sparse.convolve(features, weight, neighbours, bias),
        lambda features, weight, bias: twins.convolve(features, weight, linked, bias),
        inputs,
    )


def submanifold_links(neighbours):
    return twins.links(*[neighbours.source.indices.cpu()] * 2, neighbours.window)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", ["submanifold", "strided", "transposed", "inverse"])
def test_a_random_layer_agrees_with_dense_convolution(kind, seed, device):
    draw, axes = random.Random(seed), seed % 3 + 1
    torch.manual_seed(seed)
    shape, size, stride, padding, dilation = (
        tuple(draw.choice(choices) for _ in range(axes))
        for choices in (range(8, 12), (1, 3) if kind == "submanifold" else (1, 2, 3, 4), (1, 2, 3), (0, 1, 2), (1, 2))
    )
    indices = random_indices(max(2 * math.prod(shape) // draw.choice([2, 9]), 1), shape)
    sites, geometry = sparse.Sites(indices.to(device), shape, 2), {"stride": stride, "padding": padding}
    if kind == "submanifold":
        neighbours, geometry = sparse.submanifold(sites, size, dilation), {"padding": "same"}
    else:
        make = sparse.transposed if kind == "transposed" else sparse.strided
        neighbours = make(sites, size, stride, padding, dilation)
    if kind == "inverse":
        neighbours = neighbours.reversed()
        plain = neighbours.window.fine_shape(neighbours.source.shape)
        geometry["output_padding"] = [want - got for want, got in zip(shape, plain, strict=True)]
    source, target = neighbours.source, neighbours.target

    def dense(features, weight, bias=None):
        grid, weight = to_dense(features, source.indices.cpu(), source.shape), weight.movedim(-1, 1)
        if kind in ("submanifold", "strided"):
            return getattr(F, f"conv{axes}d")(grid, weight, bias, dilation=dilation, **geometry).movedim(1, -1)
        transpose = getattr(F, f"conv_transpose{axes}d")
        return transpose(grid, weight.transpose(0, 1), bias, dilation=dilation, **geometry).movedim(1, -1)

    reached = dense(torch.ones(source.count, 1), torch.ones(1, *size, 1))[..., 0]
    assert reached.shape[1:] == target.shape
    assert torch.equal(
        target.indices.cpu().long(), reached.nonzero() if kind in ("strided", "transposed") else indices.long()
    )
    error = worst_twin_error(
        lambda features, weight, bias: sparse.convolve(features, weight, neighbours, bias),
        lambda *inputs: dense(*inputs)[target.indices.cpu().long().unbind(1)],
        [torch.randn(each).to(device) for each in ((source.count, 5), (7, *size, 5), (7,))],
    )
    assert error < 1e-5


@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
@pytest.mark.parametrize("channels", [(18, 40), (3, 1), (96, 192), (256, 512)], ids=str)
def test_each_dtype_and_width(dtype, channels, fast_device):
    neighbours, inputs = layer(fast_device, channels=channels, dtype=dtype)
    assert error_against_twin(neighbours, inputs, submanifold_links(neighbours)) < TOLERANCE[dtype]


@pytest.mark.parametrize(("shape", "kernel"), [((4, 3, 5, 4), 3), ((6, 7, 8), 5), ((20, 15), (2, 4))], ids=str)
def test_four_axes_more_than_32_taps_and_even_kernels(shape, kernel, device):
    neighbours, inputs = layer(device, 200, shape, (5, 7), kernel=kernel)
    linked = submanifold_links(neighbours)
    assert error_against_twin(neighbours, inputs, linked) < 1e-5
    assert error_against_twin(neighbours.reversed(), inputs, linked.mT) < 1e-5


def test_rows_on_one_cell_see_themselves_and_are_seen_through_the_first(device):
    indices = random_indices(60, (4, 4, 4))
    indices = torch.cat([indices, indices[:25], indices[:5]])
    sites, first = sparse.Sites(indices.to(device), (4, 4, 4), 2), torch.arange(90) < 60
    inputs = [torch.randn(size).to(device) for size in ((90, 5), (7, 3, 3, 3, 5), (7,))]
    same, down = sparse.submanifold(sites, 3), sparse.strided(sites, 3, 2, 1)
    linked = submanifold_links(same) & first
    linked[13] = torch.eye(90, dtype=torch.bool)
    assert error_against_twin(same, inputs, linked) < 1e-5
    linked = twins.links(indices, down.target.indices.cpu(), down.window)
    assert error_against_twin(down, inputs, linked & first) < 1e-5
    inputs[0] = inputs[0][: down.target.count]
    assert error_against_twin(down.reversed(), inputs, linked.mT) < 1e-5


def test_many_rows_agree_with_a_sum_over_the_table(fast_device):
    """Several stretches of sorted rows, chunks of the fallback, and splits of the weight gradient."""
    neighbours, inputs = layer(fast_device, 150_000, (50, 60, 70), (5, 7))
    table = neighbours.table().cpu().long()

    def summed(features, weight, bias):
        padded = F.pad(features, (0, 0, 0, 1))
        return sum(padded[rows] @ weight.flatten(1, 3)[:, tap].T for tap, rows in enumerate(table)) + bias

    assert worst_twin_error(lambda f, w, b: sparse.convolve(f, w, neighbours, b), summed, inputs) < 1e-5


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("training", [False, True])
def test_autocast(dtype, training, fast_device):
    neighbours, (features, weight, bias) = layer(fast_device)
    want = sparse.convolve(features.to(dtype), weight.to(dtype), neighbours, bias.to(dtype))
    with torch.autocast(fast_device.type, dtype), torch.set_grad_enabled(training):
        for given in (features, features.to(dtype)):
            got = sparse.convolve(given, weight.requires_grad_(), neighbours, bias)
            assert got.dtype is dtype and torch.equal(got, want)
            assert not training or torch.autograd.grad(got.sum(), weight)[0].dtype is torch.float32


def test_half_precision_is_summed_in_float32(fast_device):
    neighbours, (features, weight, _) = layer(fast_device, 54, (3, 3, 3), (18, 40), torch.float16)
    signs = torch.tensor([1.0] * 13 + [2.0**-14] + [-1.0] * 13).to(weight).view(3, 3, 3, 1)
    out = sparse.convolve(torch.full_like(features, 4096), signs.expand_as(weight), neighbours)
    centres = (neighbours.source.indices[:, 1:] == 1).all(1)
    assert (out[centres] == 18 / 4).all()  # each other tap alone is past the largest float16


def test_a_decoders_logits_have_the_same_signs_on_every_device(device):
    """A mesh is cut where they change sign, so one that is flipped opens a hole."""
    neighbours, (latents, *_) = layer(device, 600, channels=(8, 1))
    weights = [torch.randn(out, 3, 3, 3, width) / (27 * width) ** 0.5 for width, out in ((8, 16), (16, 16), (16, 3))]
    got, want, linked = latents, latents.cpu().double(), submanifold_links(neighbours)
    for weight in weights:
        got = sparse.convolve(F.silu(got), weight.to(device), neighbours)
        want = twins.convolve(F.silu(want), weight.double(), linked, None)
    assert 0.2 < (want > 0).float().mean() < 0.8 and want.abs().min() > 1e-6  # none is within rounding of 0
    assert torch.equal(got.cpu() > 0, want > 0)


def test_float32_is_only_rounded_to_tf32_when_allowed(gpu):
    neighbours, (features, weight, _) = layer(gpu)
    exact = sparse.convolve(features.double(), weight.double(), neighbours)
    assert relative_error(sparse.convolve(features, weight, neighbours), exact) < 1e-6
    assert relative_error(sparse.convolve(features, weight, neighbours, allow_tf32=True), exact) < 2e-3


def test_results_and_gradients_repeat_bit_for_bit(fast_device):
    runs = []
    for _ in range(2):
        torch.manual_seed(0)
        neighbours, (features, weight, _) = layer(fast_device, 5000, (20, 20, 20))
        out = sparse.convolve(features.requires_grad_(), weight.requires_grad_(), neighbours)
        runs.append([out, *torch.autograd.grad(out.square().sum(), (features, weight))])
    assert all(map(torch.equal, *runs))


@pytest.mark.parametrize("indices", [[], [[1, 1, 1, 1], [1, 3, 1, 1]]], ids=["no rows", "a stride that drops all"])
def test_nothing_in_reach_gives_no_rows_and_zero_gradients(indices, device):
    sites = sparse.Sites(torch.tensor(indices, dtype=torch.int32, device=device).view(-1, 4), (4, 4, 4), 2)
    down = sparse.strided(sites, 1, 2)
    features = torch.ones(sites.count, 5, device=device, requires_grad=True)
    weight, bias = (torch.ones(size, device=device, requires_grad=True) for size in ((5, 1, 1, 1, 5), 5))
    coarse = sparse.convolve(features, weight, down, bias)
    fine = sparse.convolve(coarse, weight, down.reversed(), bias)
    assert coarse.shape == (0, 5) and torch.equal(fine, torch.ones_like(features))
    assert not any(grad.any() for grad in torch.autograd.grad(fine.sum(), (features, weight)))


def test_strided_and_misaligned_inputs(fast_device):
    neighbours, inputs = layer(fast_device)
    features, weight, bias = (torch.stack([value, value], -1)[..., 1] for value in inputs)
    bias = F.pad(bias, (1, 0))[1:]
    assert torch.equal(
        sparse.convolve(features, weight, neighbours, bias), sparse.convolve(*inputs[:2], neighbours, inputs[2])
    )


def test_no_product_takes_more_than_2_to_the_19_rows():
    class Tallest(torch.overrides.TorchFunctionMode):
        rows = 0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in ("mm", "addmm_", "linear"):
                self.rows = max(self.rows, *(max(arg.shape) for arg in args if isinstance(arg, torch.Tensor)))
            return function(*args, **kwargs or {})

    neighbours, (features, weight, _) = layer(torch.device("cpu"), 600_000, (320_000,), (1, 1))
    with Tallest() as tallest:
        sparse.convolve(features, weight, neighbours)
        gather_mm.weight_gradient(features, features, neighbours.forward)
        with torch.no_grad():
            assert torch.equal(sparse.pointwise(features, weight[:, 0]), features * weight[0, 0])
        assert torch.equal(sparse.pointwise(features, weight[:, 0]), features * weight[0, 0])
    assert tallest.rows == 2**19


@pytest.mark.parametrize("rows", [524_288, 600_000])
def test_a_tall_pointwise_layer_equals_its_chunks(rows, fast_device):
    features, weight = (torch.randn(size, 16, device=fast_device) for size in (rows, 24))
    want = torch.cat([F.linear(part, weight) for part in features.split(100_000)])
    torch.testing.assert_close(sparse.pointwise(features, weight), want)


def test_the_identity_keeps_each_of_9_million_rows(fast_device):
    ones = torch.ones(9_500_000, 4, device=fast_device)
    assert torch.equal(sparse.pointwise(ones, torch.eye(4, device=fast_device)), ones)


def check_every_row_is_written(rows, device):
    """Small integers, whose products and sums are exact in bfloat16."""
    pattern, weight = (torch.randint(-2, 3, (size, 48), device=device).bfloat16() for size in (128, 256))
    features, want = pattern.repeat(rows // 128, 1), (pattern.double() @ weight.double().T).bfloat16()
    line = sparse.submanifold(sparse.Sites(F.pad(torch.arange(rows, device=device)[:, None], (1, 0)), (rows,), 1), 1)
    for product in (
        lambda: sparse.convolve(features, weight[:, None], line),
        lambda: sparse.pointwise(features, weight),
        lambda: torch.mm(features, weight.T, out=features.new_full((rows, 256), torch.nan)),
    ):
        features.new_full((rows, 256), torch.nan)  # freed at once, and so the memory that the result is given
        assert (product().view(-1, 128, 256) == want).all()


def test_a_bfloat16_result_is_written_to_its_last_row(fast_device):
    check_every_row_is_written(2**11 + 128, fast_device)


@large
def test_a_bfloat16_result_past_2_gib_is_written_to_its_last_row(gpu):
    check_every_row_is_written(2**22 + 128, gpu)


@large
@pytest.mark.parametrize(("copies", "bound"), [(12_200, 2**30), (19_000, 2**31)], ids=["bytes", "values"])
def test_more_than_2_to_the_31(copies, bound, gpu):
    """TRELLIS's mesh decoder, and half as large again. Far down the rows, a copy of a small scene gives the same."""
    small, (features, weight, _) = layer(gpu, 600, (8, 8, 8), (192, 192), torch.float16)
    cotangent = torch.randn_like(features)
    indices = (
        small.source.indices + 2 * torch.arange(copies, device=gpu)[:, None, None] * torch.eye(4, device=gpu)[0].int()
    )
    big = sparse.submanifold(sparse.Sites(indices.view(-1, 4), (8, 8, 8), 2 * copies), 3)

    def step(neighbours, times):
        leaves = features.repeat(times, 1).requires_grad_(), weight.clone().requires_grad_()
        out = sparse.convolve(*leaves, neighbours)
        grads = torch.autograd.grad(out, leaves, F.pad(cotangent, (0, 0, len(out) - 600, 0)))
        return out[-600:], grads[0][-600:], grads[1]

    assert copies * features.numel() > bound
    assert max(map(relative_error, step(big, copies), step(small, 1))) < 1e-3


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda f, w, b: (f[:, :4], w, b), ValueError, r"features must have shape \[N, 18\].*got \[300, 4\]"),
        (lambda f, w, b: (f[:9], w, b), ValueError, r"features must have shape \[300, channels\].*got \[9, 18\]"),
        (lambda f, w, b: (f, w[:, :2], b), ValueError, r"weight must have shape \[out, 3, 3, 3, in\]"),
        (lambda f, w, b: (f, w, b[:3]), ValueError, r"bias must have shape \[40\]"),
        (lambda f, w, b: (f.half(), w, b), TypeError, "weight must be torch.float16 like the features"),
        (lambda f, w, b: (f.int(), w, b), TypeError, "features must be float32.*got torch.int32"),
        (lambda f, w, b: (f.to("meta"), w, b), ValueError, "features must be on cpu like the indices"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    neighbours, inputs = layer(torch.device("cpu"))
    features, weight, bias = change(*inputs)
    with pytest.raises(error, match=message):
        sparse.convolve(features, weight, neighbours, bias)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_the_bias_of_a_tall_layer_gets_the_sum_of_every_row(dtype, fast_device):
    neighbours, (features, weight, bias) = layer(fast_device, 70_001, (40, 40, 40), (4, 64), dtype, kernel=1)
    out = sparse.convolve(features, weight, neighbours, bias.requires_grad_())
    cotangent = torch.randint_like(out, -2, 3)  # whole numbers, whose sums are exact
    assert torch.equal(torch.autograd.grad(out, bias, cotangent)[0], cotangent.double().sum(0).to(dtype))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("rows", [0, 1, 17, 128, 129, 20_000])
def test_rows_are_summed_in_full_precision(fast_device, dtype, rows):
    matrix = torch.rand(rows, 5, device=fast_device).to(dtype)
    sum_rows = plan_sum_rows(matrix.shape[1:], dtype, dtype, fast_device)
    torch.testing.assert_close(sum_rows(matrix), matrix.double().sum(0).to(dtype))
