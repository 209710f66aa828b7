"""What the real instructions gave on a few thousand rows: the first of their results, and a checksum of them all.

data/ptx_sample.npz was recorded on an H200 with NVRTC 13.0. After a change to the forms or the inputs, record it again
on an NVIDIA GPU with `PYTHONPATH=tests python -m port.ptx_sample tests/port/data/ptx_sample.npz`.
"""

import functools
import sys
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from port import ptx_inputs, ptx_programs
from port.ptx_forms import FAMILIES

KEPT_ROWS = 64


class Recorded(NamedTuple):
    first: torch.Tensor
    checksum: int


def sampled(family):
    """A part of each video instruction's hundreds of forms, which keeps the sample small and quick to compile."""
    return [form for form in FAMILIES[family] if not family.startswith("v") or form.key % 8 == 0]


@functools.cache
def inputs():
    return ptx_programs.as_tensor(ptx_inputs.inputs(ptx_inputs.sample_rows()))


def checksum(results):
    return zlib.crc32(results.cpu().numpy().tobytes())


@functools.cache
def recorded():
    """By the key of each form."""
    with np.load(Path(__file__).with_name("data") / "ptx_sample.npz") as data:
        entries = zip(data["keys"].tolist(), torch.from_numpy(data["first"]), data["checksums"].tolist(), strict=True)
        return {key: Recorded(first, total) for key, first, total in entries}


def record(path):
    forms = [form for family in FAMILIES for form in sampled(family)]
    with tempfile.TemporaryDirectory() as folder:
        ptx_programs.write(Path(folder), forms, ported=False)
        results = torch.stack(list(ptx_programs.results_on_device(Path(folder), forms, inputs().cuda()))).cpu()
    keys, checksums = np.uint32([form.key for form in forms]), np.uint32([checksum(row) for row in results])
    np.savez_compressed(path, keys=keys, first=results[:, :KEPT_ROWS].numpy(), checksums=checksums)


if __name__ == "__main__":
    record(sys.argv[1])
