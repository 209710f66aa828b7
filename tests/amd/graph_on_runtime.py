"""A `Graph` through AMD's real runtime and its graph replay, on the emulator: python graph_on_runtime.py ARCH FOLDER

PyTorch has no ROCm build here. Its part is played by a host tensor over the GPU's memory, and by HIP's own capture.
"""

import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

import any3d
from amd.emulator import emulated_backend
from amd.simulated_gpu import Hip
from any3d.custom import session
from any3d.runtime.devices import serving
from any3d.runtime.hip import HipBackend
from rlx import TRIPLE

arch, folder = sys.argv[1:]
worker, memories = ThreadPoolExecutor(1), []  # each queue calls from its own thread, and the emulator must stay on one
worker.submit(emulated_backend, arch).result()


def execute(*launch):
    from amd.emulator.waves import dispatch

    memories.append(launch[-1])
    worker.submit(dispatch, *launch).result()


class OnGpu(torch.Tensor):
    def data_ptr(self):
        return super().data_ptr() - memories[0]


def allocate(size, **options):
    address = ctypes.c_void_p(hip.result("Malloc", ctypes.c_size_t(size)))
    hip.call("Memset", address, 0xFF, ctypes.c_size_t(size))  # a launch, which tells where the memory lies
    hip.call("DeviceSynchronize")
    memory = (ctypes.c_uint8 * size).from_address(memories[0] + address.value)
    return torch.frombuffer(memory, dtype=torch.uint8).as_subclass(OnGpu)


def replay():
    hip.call("GraphLaunch", executable, stream)
    hip.call("StreamSynchronize", stream)


hip = Hip(arch, Path(folder), execute)
stream, recorded = ctypes.c_void_p(hip.result("StreamCreate")), ctypes.c_void_p()
session.empty = allocate
any3d.register_op("triple", TRIPLE, lambda x: x)
graph = any3d.Graph()
once = graph.custom_op("triple", graph.input("x", [8]))
graph.set_outputs(once, graph.custom_op("triple", once))

with serving(torch.device("cpu"), HipBackend(0, lambda index: stream.value)):
    compiled = any3d.Session("cpu").compile(graph)
    hip.call("StreamBeginCapture", stream, 0)
    compiled._launch_all()
    hip.call("StreamEndCapture", stream, ctypes.byref(recorded))
    executable, compiled._replay = ctypes.c_void_p(hip.result("GraphInstantiate", recorded, None, None, None)), replay
    print([each.tolist() for each in compiled.run(x=torch.arange(8.0))])

(numbers := allocate(16).view(torch.int64)).copy_(torch.tensor([2**40, -3]))
assert HipBackend(0, lambda index: stream.value).start_reading(numbers.data_ptr(), 16, "2q")() == [2**40, -3]
