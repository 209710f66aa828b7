"""Run by test_hip_runtime.py. PyTorch has no ROCm build here, so its part is played by a few stand-ins."""

import ctypes
import os
import struct
import threading

import pytest
import torch

from amd.simulated_gpu import COMPUTE_UNITS, Hip
from any3d.errors import LaunchError
from any3d.runtime import Program
from any3d.runtime.backend import Grid
from any3d.runtime.catalog import package_sources
from any3d.runtime.code_object import kernel_metadata
from any3d.runtime.devices import backends
from any3d.runtime.libraries import find_library, loaded_libraries
from any3d.runtime.rtc import HipTarget

GPU = torch.device("cuda", 0)
TARGET, WAVE = os.environ["EXPECTED_TARGET"], int(os.environ["EXPECTED_WAVE"])
SOURCE = """KERNEL mixed(u8 a, float* out, int b, i64 c, float d, double e, const int* absent, bool f) {
  *out = a + b + c + d + e + f;
}"""


class DeviceTensor:
    dtype = torch.float32

    def __init__(self, hip):
        address = hip.result("Malloc", ctypes.c_size_t(1024))
        self.data_ptr, self.get_device, self.is_contiguous = lambda: address, lambda: 0, lambda: True
        self.is_neg = lambda: False


@pytest.fixture(scope="module")
def hip(tmp_path_factory):
    hip = Hip(os.environ["SIMULATED_CARD"], tmp_path_factory.mktemp("gpu"))
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("ANY3D_HIPRTC")
        patch.setattr(torch.version, "hip", "7.2")
        patch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda index: hip.streams.get(index, 0), raising=False)
        yield hip


@pytest.fixture
def program(hip, tmp_path):
    (tmp_path / "mixed.hip").write_text(SOURCE)
    return Program(tmp_path / "mixed.hip")


def arguments_for(hip):
    return [200, DeviceTensor(hip), -7, -(2**40), 0.5, 0.1, None, True]


def test_the_loaded_runtime_and_the_compiler_beside_it_are_used(hip, program):
    program.kernel("mixed", GPU)
    runtimes = [path for path in loaded_libraries() if path.name.startswith("libamdhip64")]
    assert runtimes == [find_library("amdhip64")] and find_library("hiprtc").parent == runtimes[0].parent


def test_every_kernel_loads_for_the_target_and_wave_size_that_the_device_reports(hip):
    backend = backends[GPU]
    assert backend.resident_threads == COMPUTE_UNITS * 2048
    for source in package_sources():
        target = backend.target(source)
        assert (target.name, target.wave, target.options) == (TARGET, WAVE, HipTarget(TARGET).options)
        assert set(backend.load(source, target.build(source, source.variants[0]))) == set(source.signatures)


def test_arguments_and_geometry_reach_the_device(hip, program):
    kernel, arguments = program.kernel("mixed", GPU), arguments_for(hip)
    dispatch = hip.dispatch_of(kernel, 1000, *arguments)
    assert (dispatch.threads, dispatch.block, dispatch.wave) == ((1024, 1, 1), (256, 1, 1), WAVE)
    layout = kernel_metadata(backends[GPU].target(program.source).build(program.source, {}))["mixed"][".args"]
    got = [
        struct.unpack_from(code, dispatch.arguments, at[".offset"])[0]
        for code, at in zip("BPiqfdP?", layout, strict=False)
    ]
    assert got == [200, arguments[1].data_ptr(), -7, -(2**40), 0.5, 0.1, 0, True]


def test_a_grid_and_its_shared_memory_reach_the_device(hip, program):
    dispatch = hip.dispatch_of(program.kernel("mixed", GPU), Grid(2, 3, 4, 2**16), *arguments_for(hip))
    assert (dispatch.threads, dispatch.block, dispatch.lds_bytes) == ((512, 3, 4), (256, 1, 1), 2**16)


def test_work_goes_on_the_current_stream(hip, program):
    kernel, arguments = program.kernel("mixed", GPU), arguments_for(hip)
    first, second = hip.result("StreamCreate"), hip.result("StreamCreate")
    queues = []
    for hip.streams[0] in (first, second, first, 0):
        queues.append(hip.dispatch_of(kernel, 1, *arguments).queue)
    assert queues[0] == queues[2] and len(set(queues)) == 3


def test_a_launch_during_capture_goes_into_the_graph(hip, program):
    kernel, arguments = program.kernel("mixed", GPU), arguments_for(hip)
    stream, graph, nodes = ctypes.c_void_p(hip.result("StreamCreate")), ctypes.c_void_p(), ctypes.c_size_t()
    hip.streams[0] = stream.value
    hip.call("StreamBeginCapture", stream, 0)
    kernel.launch(1, *arguments)
    hip.call("StreamEndCapture", stream, ctypes.byref(graph))
    hip.streams.clear()
    hip.call("GraphGetNodes", graph, None, ctypes.byref(nodes))
    assert nodes.value == 1


def test_a_launch_switches_to_its_tensors_device_and_back(hip, program, monkeypatch):
    """The runtime simulates one GPU, so a second one that is current is played by wrappers."""
    kernel, arguments, library, chosen = program.kernel("mixed", GPU), arguments_for(hip), backends[GPU].library, [1]

    def set_device(index, real=library.hipSetDevice):
        chosen.append(index)
        return 0 if index == 1 else real(index)

    monkeypatch.setattr(library, "hipGetDevice", lambda out: setattr(out._obj, "value", chosen[-1]))
    monkeypatch.setattr(library, "hipSetDevice", set_device)
    assert hip.dispatch_of(kernel, 1, *arguments).threads == (256, 1, 1)
    assert chosen == [1, 0, 1]


def test_a_new_thread_can_launch(hip, program):
    kernel, arguments, seen = program.kernel("mixed", GPU), arguments_for(hip), []
    thread = threading.Thread(target=lambda: seen.append(hip.dispatch_of(kernel, 1, *arguments).wave))
    thread.start()
    thread.join()
    assert seen == [WAVE]


@pytest.mark.parametrize("threads", [2**32 - 256, 2**32 - 255, 2**32, 5 * 2**32 + 1])
def test_more_threads_than_the_runtime_can_count_along_x_do_not_wrap(threads, hip, program):
    width, height, _ = hip.dispatch_of(program.kernel("mixed", GPU), threads, *arguments_for(hip)).threads
    assert threads <= width * height < threads + 256 * height


def test_empty_and_impossible_launches_never_reach_the_runtime(hip, program):
    kernel, arguments = program.kernel("mixed", GPU), arguments_for(hip)
    hip.dispatches.clear()
    kernel.launch(0, *arguments)
    with pytest.raises(LaunchError, match="kernel mixed: a launch takes 0 to"):
        kernel.launch(2**49, *arguments)
    hip.call("DeviceSynchronize")
    assert not hip.dispatches


def test_the_runtimes_errors_are_named_and_not_left_for_pytorch_to_find(hip, program):
    backend, source = backends[GPU], program.source
    with pytest.raises(
        LaunchError, match=r"cannot load mixed\.hip.*hipModuleLoadData failed on GPU 0: hipError\w+ \(.+\)"
    ):
        backend.load(source, HipTarget("gfx90a").build(source, {}))
    launch = backend.load(source, backend.target(source).build(source, {}))["mixed"]
    values = (ctypes.c_uint64 * 8)()
    with pytest.raises(
        LaunchError, match=r"kernel mixed did not launch on GPU 0 with 1 x 70000 x 1 blocks.*hipErrorInvalid"
    ):
        launch(1, 70_000, (ctypes.c_void_p * 8)(*[ctypes.addressof(values)] * 8))
    assert hip.library.hipGetLastError() == 0
    with pytest.raises(LaunchError, match=r"on GPU 7: hipErrorInvalidDevice"):
        program.kernel("mixed", torch.device("cuda", 7))
