"""Sparse convolution on the matrix cores. Rows are gathered straight into the product, and summed in float32."""

import triton
import triton.language as tl


@triton.jit
def _within(indices, SIZE: tl.constexpr, TILE: tl.constexpr):
    """A mask that the compiler drops where the tile divides the size."""
    return (indices < SIZE) | (SIZE % TILE == 0)


@triton.jit
def convolve(
    features, weight, bias, out, order, tile_sources, tile_taps, tile_counts,
    rows, taps, first_tap, tap_step, has_bias,
    IN: tl.constexpr, OUT: tl.constexpr, TRANSPOSED: tl.constexpr, PRECISION: tl.constexpr,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
):  # fmt: skip
    """A program owns M rows and N channels of `out`, and visits only the taps that its rows use.

    `weight` is [OUT, taps, IN], or if TRANSPOSED [IN, taps, OUT]. Tap t reads weight first_tap + t * tap_step.
    """
    COLUMN_TILES: tl.constexpr = (OUT + N - 1) // N
    STEPS_PER_TAP: tl.constexpr = (IN + K - 1) // K
    tile = (tl.program_id(0) // COLUMN_TILES).to(tl.int64)
    columns = tl.program_id(0) % COLUMN_TILES * N + tl.arange(0, N)
    real_columns = _within(columns, OUT, N)
    tile_taps += tile * taps
    tile_sources += tile * taps * M

    total = tl.zeros((M, N), tl.float32)
    # One loop over taps and channels, so that the pipeline of loads never drains between taps.
    for step in range(tl.load(tile_counts + tile) * STEPS_PER_TAP):
        entry = step // STEPS_PER_TAP
        channels = step % STEPS_PER_TAP * K + tl.arange(0, K)
        real_channels = _within(channels, IN, K)
        sources = tl.load(tile_sources + entry * M + tl.arange(0, M))
        tap = first_tap + tl.load(tile_taps + entry) * tap_step
        gathered = tl.load(
            features + sources.to(tl.int64)[:, None] * IN + channels[None, :],
            (sources >= 0)[:, None] & real_channels[None, :],
            0.0,
        )
        if TRANSPOSED:
            places = (channels[:, None] * taps + tap) * OUT + columns[None, :]
        else:
            places = (columns[None, :] * taps + tap) * IN + channels[:, None]
        factor = tl.load(weight + places, real_channels[:, None] & real_columns[None, :], 0.0)
        total = tl.dot(gathered, factor, total, input_precision=PRECISION)

    if has_bias:
        total += tl.load(bias + columns, real_columns, 0.0).to(tl.float32)[None, :]
    ranks = tile * M + tl.arange(0, M)
    targets = tl.load(order + ranks, ranks < rows, 0)
    tl.store(out + targets[:, None] * OUT + columns[None, :], total, (ranks < rows)[:, None] & real_columns[None, :])


@triton.jit
def weight_gradient(
    features, grad, out, sources, targets, starts,
    taps, segments_per_tap, splits,
    IN: tl.constexpr, OUT: tl.constexpr, PRECISION: tl.constexpr,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
):  # fmt: skip
    """A program sums one of `splits` parts of a tap's pairs, for M by N of its weights.

    `out` is [splits, OUT, taps, IN]. The split runs slowest, so that programs in flight read the same rows.
    """
    IN_TILES: tl.constexpr = (IN + N - 1) // N
    TILES: tl.constexpr = (OUT + M - 1) // M * IN_TILES
    tile, tap, split = tl.program_id(0) % TILES, tl.program_id(0) // TILES % taps, tl.program_id(0) // TILES // taps
    outs, ins = tile // IN_TILES * M + tl.arange(0, M), tile % IN_TILES * N + tl.arange(0, N)
    real_outs, real_ins = _within(outs, OUT, M), _within(ins, IN, N)

    starts += tap.to(tl.int64) * segments_per_tap
    start, end = tl.load(starts), tl.load(starts + segments_per_tap)
    share = tl.cdiv(end - start, splits * K) * K
    start += split * share
    count = tl.minimum(end - start, share).to(tl.int32)
    sources += start
    targets += start

    total = tl.zeros((M, N), tl.float32)
    for step in range(tl.cdiv(count, K)):
        pairs = step * K + tl.arange(0, K)
        real = pairs < count
        source, target = tl.load(sources + pairs, real, 0).to(tl.int64), tl.load(targets + pairs, real, 0).to(tl.int64)
        left = tl.load(grad + target[None, :] * OUT + outs[:, None], real[None, :] & real_outs[:, None], 0.0)
        right = tl.load(features + source[:, None] * IN + ins[None, :], real[:, None] & real_ins[None, :], 0.0)
        total = tl.dot(left, right, total, input_precision=PRECISION)

    places = ((split.to(tl.int64) * OUT + outs[:, None]) * taps + tap) * IN + ins[None, :]
    tl.store(out + places, total, real_outs[:, None] & real_ins[None, :])
