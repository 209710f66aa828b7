"""The compact formats of Gaussians: .splat, and Niantic's .spz. `any3d.splat.ply` has the two kinds of PLY."""

import struct
import zlib

import numpy as np
import torch

from any3d.io.model import check_inflated
from any3d.splat.harmonics import MAX_DEGREE
from any3d.splat.ply import BASE_HARMONIC, Gaussians, with_largest

_SPLAT = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("color", "u1", 4), ("quat", "u1", 4)])
_SPZ_HEADER = struct.Struct("<4sIIBBBB")
_SPZ_COLOR_SCALE = 0.15


def _gaussians(*arrays: np.ndarray) -> Gaussians:
    return Gaussians(*(torch.from_numpy(np.array(array, np.float32)) for array in arrays))


def read_splat(data: bytes) -> Gaussians:
    if len(data) % _SPLAT.itemsize:
        raise ValueError(
            f"it is cut short, or another format: each Gaussian has 32 bytes, and it has {len(data)} in all"
        )
    rows = np.frombuffer(data, _SPLAT)
    colors, quats = rows["color"] / np.float32(255), rows["quat"] / np.float32(128) - 1
    return _gaussians(rows["mean"], quats, rows["scale"], colors[:, 3], (colors[:, None, :3] - 0.5) / BASE_HARMONIC)


def read_spz(data: bytes) -> Gaussians:
    """Versions 2 and 3 are one gzip stream. Version 4 has a plain header, and a zstd stream for each attribute."""
    inflater = None if data.startswith(b"NGSP") else zlib.decompressobj(31)
    try:
        header = data[: _SPZ_HEADER.size] if inflater is None else inflater.decompress(data, _SPZ_HEADER.size)
        magic, version, count, degree, fraction_bits, _, streams = _SPZ_HEADER.unpack(header)
        if magic != b"NGSP" or version not in (2, 3, 4) or degree > MAX_DEGREE or fraction_bits > 24:
            raise ValueError(
                f"versions 2 to 4 are read, and its header has {magic!r}, version {version} and degree {degree}"
            )
        widths = 9, 1, 3, 3, 3 if version == 2 else 4, 3 * (degree + 1) ** 2 - 3
        check_inflated(size := count * sum(widths))
        body = (
            _zstd_streams(data, streams, size)
            if inflater is None
            else inflater.decompress(inflater.unconsumed_tail, size + 1)
        )
    except (zlib.error, struct.error) as error:
        raise ValueError(f"it is damaged, or no SPZ: {error}") from None
    if len(body) < size:
        raise ValueError(f"it is cut short: its header promises {count} Gaussians")
    tables = np.split(np.frombuffer(body, np.uint8, size), count * np.cumsum(widths[:-1]))
    places, alphas, colors, scales, turns, further = (
        each.reshape(count, n) for each, n in zip(tables, widths, strict=True)
    )
    fixed = np.pad(places.reshape(-1, 3), ((0, 0), (1, 0))).view("<i4").reshape(count, 3) >> 8
    first = (colors[:, None] / np.float32(255) - 0.5) / _SPZ_COLOR_SCALE
    coefficients = np.concatenate([first, further.reshape(count, widths[5] // 3, 3) / np.float32(128) - 1], 1)
    return _gaussians(
        fixed / 2**fraction_bits, _spz_quats(turns), np.exp(scales / 16 - 10), alphas[:, 0] / 255, coefficients
    )


def _zstd_streams(data: bytes, streams: int, most: int) -> bytes:
    try:
        import zstandard
    except ImportError:
        raise ValueError("version 4 needs any3d's extra 'formats', or: pip install zstandard") from None
    (table,), body = struct.unpack_from("<I", data, _SPZ_HEADER.size), b""
    start = table + 16 * streams
    for number in range(streams):
        packed, size = struct.unpack_from("<QQ", data, table + 16 * number)
        try:
            body += (
                zstandard.ZstdDecompressor()
                .stream_reader(data[start : start + packed])
                .read(min(size, most - len(body)))
            )
        except zstandard.ZstdError as error:
            raise ValueError(f"it is damaged: {error}") from None
        start += packed
    return body


def _spz_quats(turns: np.ndarray) -> np.ndarray:
    """The file has w last. It leaves out w in version 2, and later the largest."""
    if turns.shape[1] == 3:
        return np.roll(with_largest(turns / 127.5 - 1, np.full(len(turns), 3)), 1, 1)
    words = np.ascontiguousarray(turns).view("<u4")
    fields = words >> np.array([20, 10, 0], np.uint32)
    return np.roll(
        with_largest((fields & 511) / 511 * np.where(fields & 512, -1, 1) * 0.5**0.5, words[:, 0] >> 30), 1, 1
    )
