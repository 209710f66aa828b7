"""VXZ: a header of JSON, and then cubic chunks. Each is an octree and its bytes of attributes, compressed in parts."""

import json
import lzma
import zlib
from typing import Any

import numpy as np
import torch
from torch import Tensor

from any3d import sparse
from any3d.op.arguments import choose

from . import _octree
from ._files import as_arrays, load, save

_MAGIC = b"VXZ\0"
_START = len(_MAGIC) + 4
_LEVELS = {"none": 0, "deflate": 9, "lzma": 9, "zstd": 22}
_DEEPEST = 10


def _transcode(data: bytes, info: dict[str, Any], packs: bool) -> bytes:
    kind, level = info["compression"], info["compression_level"]
    if kind == "deflate":
        packer = zlib.compressobj(level, wbits=-15)
        return packer.compress(data) + packer.flush() if packs else zlib.decompress(data, -15)
    if kind == "lzma":
        convert: Any = lzma.compress if packs else lzma.decompress
        return convert(data, lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA2, "preset": level}])
    if kind == "zstd":
        import zstandard

        return zstandard.compress(data, level) if packs else zstandard.decompress(data)
    return data


def _parts(info: dict[str, Any]) -> dict[str, int]:
    """The name of each part of a chunk's attributes, and its number of channels."""
    layouts = {
        "as_is": dict(info["attr"]),
        "none": {f"{name}_{i}": 1 for name, channels in info["attr"] for i in range(channels)},
        "all": {"attr": sum(channels for _, channels in info["attr"])},
    }
    return choose("VXZ", "attr_interleave", info["attr_interleave"], layouts)


def _depth(info: dict[str, Any]) -> int:
    choose("VXZ", "filter", info["filter"], dict.fromkeys(("none", "parent", "neighbor")))
    choose("VXZ", "compression", info["compression"], _LEVELS)
    return choose("VXZ", "chunk_size", info["chunk_size"], {2**depth: depth for depth in range(1, _DEEPEST + 1)})


def _split(data: bytes) -> tuple[dict[str, Any], bytes]:
    if not data.startswith(_MAGIC):
        raise ValueError(f"a VXZ file of version 0 starts with {_MAGIC!r}, got {data[: len(_MAGIC)]!r}")
    end = int.from_bytes(data[len(_MAGIC) : _START], "big")
    if len(data) < max(end, _START):
        raise ValueError(f"this VXZ file is cut short inside its header, after {len(data)} bytes")
    return json.loads(data[_START:end]), data[end:]


def read_vxz_info(file: Any) -> dict[str, Any]:
    return _split(load(file))[0]


def read_vxz(file: Any, num_threads: int = -1) -> tuple[Tensor, dict[str, Tensor]]:
    info, body = _split(load(file))
    if len(body) < info["compressed_size"]:
        raise ValueError(f"this VXZ file is cut short: it has {len(body)} of {info['compressed_size']} bytes of voxels")
    depth, parts = _depth(info), _parts(info)
    coords, values = [np.empty((0, 3), np.int32)], [np.empty((0, sum(parts.values())), np.uint8)]
    for chunk in info["chunks"]:
        spans = {name: (chunk["ptr"][0] + chunk[name][0], chunk[name][1]) for name in ("svo", *parts)}
        try:
            raw = {name: _transcode(body[start : start + size], info, False) for name, (start, size) in spans.items()}
            codes = _octree.decode_tree(raw["svo"], depth)
            columns = [np.frombuffer(raw[name], np.uint8).reshape(len(codes), count) for name, count in parts.items()]
        except (IndexError, ValueError, lzma.LZMAError, zlib.error) as error:
            raise ValueError(f"the chunk at {chunk['idx']} of this VXZ file is damaged") from error
        inside = sparse.decode_curve(torch.from_numpy(codes), depth).numpy()
        differences = np.concatenate([np.empty((len(codes), 0), np.uint8), *columns], 1)
        values.append(_octree.from_differences(differences, *_octree.predictors(info["filter"], codes, inside)))
        coords.append(inside + np.array(chunk["idx"], np.int32) * info["chunk_size"])
    channels = dict(info["attr"])
    attrs = torch.from_numpy(np.concatenate(values)).split(list(channels.values()), 1) if channels else ()
    return torch.from_numpy(np.concatenate(coords)), {n: a.contiguous() for n, a in zip(channels, attrs, strict=True)}


def write_vxz(
    file: Any,
    coord: Tensor,
    attr: dict[str, Tensor],
    chunk_size: int = 256,
    filter: str = "none",
    compression: str = "lzma",
    compression_level: int | None = None,
    attr_interleave: str = "as_is",
    num_threads: int = -1,
) -> None:
    coords, arrays = as_arrays("write_vxz", coord, attr)
    for name, array in arrays.items():
        if array.dtype != np.uint8 or array.ndim != 2:
            raise ValueError(
                f"write_vxz: attr[{name!r}] must be uint8 [voxels, channels], got {array.dtype} {array.shape}"
            )
    values = np.concatenate([np.empty((len(coords), 0), np.uint8), *arrays.values()], 1)
    info: dict[str, Any] = {
        "num_voxel": len(coords),
        "chunk_size": chunk_size,
        "filter": filter,
        "compression": compression,
        "compression_level": compression_level or _LEVELS.get(compression),
        "raw_size": 4 * coords.size + values.size,
        "attr_interleave": attr_interleave,
        "attr": [[name, array.shape[1]] for name, array in arrays.items()],
        "chunks": [],
    }
    if taken := {"idx", "ptr", "svo"} & set(_parts(info)):
        raise ValueError(f"write_vxz: the format keeps some names for itself, got an attribute named {taken.pop()!r}")
    codes = sparse.encode_curve(torch.from_numpy(coords.astype(np.int64)), _depth(info)).numpy()
    places = coords.astype(np.int64) // chunk_size
    order = np.lexsort((codes, *places.T[::-1]))
    body = bytearray()
    for rows in np.split(order, 1 + np.flatnonzero(np.diff(places[order], axis=0).any(1))) if len(order) else ():
        chunk, start = {"idx": places[rows[0]].tolist()}, len(body)
        for name, part in _encode_chunk(info, codes[rows], coords[rows] % chunk_size, values[rows]).items():
            packed = _transcode(part, info, True)
            chunk[name] = [len(body) - start, len(packed)]
            body += packed
        info["chunks"].append(chunk | {"ptr": [start, len(body) - start]})
    info |= {"compressed_size": len(body), "compress_ratio": info["raw_size"] / max(len(body), 1)}
    header = json.dumps(info).encode()
    save(file, _MAGIC + (_START + len(header)).to_bytes(4, "big") + header + body)


def _encode_chunk(info: dict[str, Any], codes: np.ndarray, coords: np.ndarray, values: np.ndarray) -> dict[str, bytes]:
    if (np.diff(codes) == 0).any():
        raise ValueError("write_vxz: the format holds each voxel once, got one twice")
    differences, parts = (
        _octree.to_differences(values, *_octree.predictors(info["filter"], codes, coords)),
        _parts(info),
    )
    columns = np.split(differences, np.cumsum(list(parts.values()), dtype=int), 1)
    attributes = {name: column.tobytes() for name, column in zip(parts, columns, strict=False)}
    return {"svo": _octree.encode_tree(codes, _depth(info)), **attributes}
