"""A program that runs any of a list of forms, as written or ported, on a GPU or through g++."""

import ctypes
import subprocess

import numpy as np
import torch

from any3d import runtime
from port.porting import write_ported
from port.ptx_inputs import LETTERS

C_TYPES = {"h": "unsigned short", "r": "unsigned", "l": "unsigned long long", "f": "float", "d": "double"}
START = """
template <class T> union Pun { unsigned long long bits; T value; };
template <class T> DEVICE T load(const i64* in, int column, int rows) {
  Pun<T> pun;
  pun.bits = in[column * rows];
  return pun.value;
}
template <class T> DEVICE i64 bits(T value) {
  Pun<T> pun = {0};
  pun.value = value;
  return pun.bits;
}
DEVICE i64 result(int form, const i64* in, int rows) {
  switch (form) {
"""
END = """  }
  return 0;
}
"""
ON_GPU = """
KERNEL run(int form, const i64* in, i64* out, int rows) {
  if (thread_index() < rows) out[thread_index()] = result(form, in + thread_index(), rows);
}
#pragma any3d block 64
"""
ON_HOST = """
#define DEVICE static
using i64 = long long;
#include "forms.cuh"
extern "C" void run(int form, const i64* in, i64* out, int rows) {
  for (int row = 0; row < rows; ++row) out[row] = result(form, in + row, rows);
}
"""


def source(forms):
    cases = []
    for number, (code, letters) in enumerate(forms):
        loads = (
            f"auto {'abcd'[place]} = load<{C_TYPES[letter]}>(in, {4 * LETTERS.index(letter) + place}, rows);"
            for place, letter in enumerate(letters[1:])
        )
        cases.append(f"case {number}: {{ {C_TYPES[letters[0]]} out; {' '.join(loads)} {code} return bits(out); }}\n")
    return "".join([START, *cases, END])


def write(folder, forms, *, ported):
    folder.mkdir(exist_ok=True)
    if ported:
        write_ported(folder, {"forms.cuh": source(forms)})
    else:
        (folder / "forms.cuh").write_text(source(forms))
    (folder / "run.hip").write_text('#define ANY3D_PORT_FORCE\n#include "forms.cuh"\n' + ON_GPU)
    return folder


def with_one_nan(form, results):
    """Which NaN a double is depends, on NVIDIA too, on the order in which the compiler puts the operands."""
    if form.letters[0] == "d":
        results[results.view(torch.float64).isnan()] = 2**63 - 1
    return results


def results_on_device(folder, forms, inputs):
    """Those of each form in turn, on the device of `inputs`."""
    kernel, rows = runtime.Program(folder / "run.hip").kernel("run", inputs.device), inputs.shape[-1]
    for number, form in enumerate(forms):
        results = inputs.new_empty(rows)
        kernel.launch(rows, number, inputs, results, rows)
        yield with_one_nan(form, results)


def results_on_host(folder, forms, inputs):
    (folder / "run.cpp").write_text(ON_HOST)
    options = "-std=c++14 -Wall -Wno-unused-variable -Werror -fsanitize=undefined -fno-sanitize-recover -shared -fPIC"
    subprocess.run(["g++", *options.split(), "run.cpp", "-o", "run.so"], cwd=folder, check=True)
    run, rows = ctypes.CDLL(str(folder / "run.so")).run, inputs.shape[-1]
    for number, form in enumerate(forms):
        results = inputs.new_empty(rows)
        run(number, ctypes.c_void_p(inputs.data_ptr()), ctypes.c_void_p(results.data_ptr()), rows)
        yield with_one_nan(form, results)


def as_tensor(bits, device="cpu"):
    return torch.from_numpy(np.ascontiguousarray(bits).view(np.int64)).to(device)


def differences(form, inputs, got, expected):
    """Nothing, or one line that shows the first few."""
    rows = (got != expected).nonzero()[:, 0]
    shown = [
        " ".join(f"{int(inputs[LETTERS.index(x), i, row]) % 2**64:x}" for i, x in enumerate(form.letters[1:]))
        + f" -> {int(got[row]) % 2**64:x}, not {int(expected[row]) % 2**64:x}"
        for row in rows[:: max(len(rows) // 4, 1)][:4].tolist()
    ]
    return [f"{form.code} differs in {len(rows)} rows: {'; '.join(shown)}"] if shown else []
