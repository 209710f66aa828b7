"""Cases that must fail, and one that differs from them only by staying in bounds."""

from pathlib import Path

import torch

from any3d.runtime import Program

_PROGRAM = Program(Path(__file__).with_name("planted.hip"))


def _launch(name, index, fill=0.0):
    values = torch.full((7,), fill)
    _PROGRAM.kernel(name, values.device).launch(1, values, index)


def in_bounds():
    for name in ("write_at", "read_at", "write_shared_at", "convert"):
        _launch(name, 6)


def write_past_a_tensor():
    _launch("write_at", 7)


def read_before_a_tensor():
    _launch("read_at", -1)


def write_past_shared_memory():
    _launch("write_shared_at", 8)


def convert_nan():
    _launch("convert", 0, torch.nan)
