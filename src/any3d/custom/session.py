"""Compiling a `Graph` for a device, and running it."""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from any3d.custom import arena
from any3d.custom.graph import Graph, Value
from any3d.custom.op import Call, Op, RlxOp, Spec, find_op
from any3d.custom.recording import record
from any3d.errors import ToolchainError
from any3d.op.arguments import choose
from any3d.runtime import empty
from any3d.runtime.cxx import CpuTarget


def is_available(platform: str) -> bool:
    """Whether kernels can run on "cpu", "rocm" or "cuda". Unlike in a device's name, "cuda" means NVIDIA alone."""
    wants_hip = choose("is_available", "platform", platform, {"cpu": None, "cuda": False, "rocm": True})
    if wants_hip is not None:
        return torch.cuda.is_available() and bool(torch.version.hip) == wants_hip
    try:
        return CpuTarget(1).driver is not None
    except ToolchainError:
        return False


class Session:
    """`device` is one of PyTorch's, or "rocm" or "rocm:N" to insist on an AMD GPU. By default it is the GPU, if any."""

    def __init__(self, device: torch.device | str | None = None) -> None:
        name = str(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        kind, _, index = name.partition(":")
        choose("Session", "device", kind, dict.fromkeys(["cpu", "cuda", "rocm"]))
        count = 0 if kind == "rocm" and not is_available("rocm") else torch.cuda.device_count()
        if kind != "cpu" and int(index or 0) >= count:
            raise ValueError(f"Session: PyTorch {torch.__version__} has no device {name}; ask any3d.is_available first")
        self.device = (
            torch.device("cpu") if kind == "cpu" else torch.device("cuda", int(index or torch.cuda.current_device()))
        )

    def compile(self, graph: Graph) -> "CompiledGraph":
        """Infer the shapes, plan the arena, load the kernels and, on a GPU, record them. Nothing is launched."""
        return CompiledGraph(graph, self.device)


class _Step(NamedTuple):
    op: Op
    call: Call
    inputs: list[Any]
    outputs: tuple[Value, ...]

    @property
    def values(self) -> list[Value]:
        return [value for value in (*self.inputs, *self.outputs) if isinstance(value, Value)]


class CompiledGraph:
    """It keeps the ops as they were when it was compiled. Runs share one arena, so keep them on one stream."""

    def __init__(self, graph: Graph, device: torch.device) -> None:
        if not graph.outputs:
            raise ValueError("Session.compile: the graph has no outputs; call set_outputs")
        specs = dict(graph.inputs.values())
        steps = _needed(_infer(graph, specs), graph.outputs)
        buffers = _lifetimes(graph, steps, specs)
        offsets, size = arena.place(list(buffers.values()))
        self.device, self.arena_bytes, self._offsets = device, size, dict(zip(buffers, offsets, strict=True))
        for step in steps:
            if isinstance(step.op, RlxOp):
                step.op.check_arena(size // 4)

        with torch.inference_mode(False):
            self._arena = empty(size, dtype=torch.uint8, device=device)
            self._views = {
                value: self._arena[offset : offset + buffers[value].size]
                .view(specs[value].dtype)
                .view(specs[value].shape)
                for value, offset in self._offsets.items()
            }
        self._inputs = {name: self._views[value] for name, (value, _) in graph.inputs.items()}
        self._outputs = [self._views[value] for value in graph.outputs]
        self._launches = [launch for step in steps for launch in self._bind(step)]
        self._lock = threading.Lock()
        self._has_sums = any(each.is_sum for step in steps for each in step.op.kernel.signature.parameters)
        records = device.type == "cuda" and any(step.call.threads for step in steps) and not self._orders_sums()
        self._replay = record(self._launch_all, device)[0] if records else self._launch_all

    def _bind(self, step: _Step) -> list[Callable[[], Any]]:
        op, call, outputs = step.op, step.call, [self._views[value] for value in step.outputs]
        if isinstance(op, RlxOp):
            offsets = [self._offsets[value] // 4 for value in step.values]
            arguments = [self._arena.view(torch.float32), *op.offset_arguments(call, offsets)]
        else:
            arguments = op.arguments(call, [self._views.get(value, value) for value in step.inputs], outputs)
        op.kernel.signature_for(**call.parameters).check(arguments, self.device)
        kernel, extent = op.kernel.prepare(self.device, call.threads, call.parameters)
        launch = functools.partial(kernel.launch, extent, *arguments)
        return [*(output.zero_ for output in outputs if op.zeroed), launch]

    def _orders_sums(self) -> bool:
        """Ordered sums take other kernels and memory of their own, so they are launched and never recorded."""
        return self._has_sums and torch.are_deterministic_algorithms_enabled()

    def _launch_all(self) -> None:
        for launch in self._launches:
            launch()

    @torch.no_grad()
    def run(self, /, **inputs: Any) -> tuple[Tensor, ...]:
        """Takes tensors on the device, or tensors, arrays or lists on the host. The results are new tensors."""
        if inputs.keys() != self._inputs.keys():
            raise TypeError(f"run takes the inputs {', '.join(self._inputs)}, got {', '.join(inputs) or 'none'}")
        tensors = [self._read(name, inputs[name], view) for name, view in self._inputs.items()]
        with self._lock:
            for view, tensor in zip(self._inputs.values(), tensors, strict=True):
                view.copy_(tensor)
            # A graph cannot be replayed while another is being recorded, but its launches can join that one.
            is_nested = self.device.type == "cuda" and torch.cuda.is_current_stream_capturing()
            (self._launch_all if is_nested or self._orders_sums() else self._replay)()
            return tuple(view.clone() for view in self._outputs)

    def _read(self, name: str, value: Any, view: Tensor) -> Tensor:
        tensor = torch.as_tensor(value, dtype=None if hasattr(value, "dtype") else view.dtype)
        if tensor.shape != view.shape:
            raise ValueError(f"run: {name} was compiled with shape {list(view.shape)}, got {list(tensor.shape)}")
        if tensor.dtype != view.dtype:
            raise TypeError(f"run: {name} must be {view.dtype}, got {tensor.dtype}")
        if not tensor.is_cpu and tensor.device != self.device:
            raise ValueError(f"run: {name} must be on {self.device} or on the host, got {tensor.device}")
        return tensor


def _infer(graph: Graph, specs: dict[Value, Spec]) -> list[_Step]:
    """Adds each result to `specs`."""
    steps = []
    for node in graph.nodes:
        inputs = node.inputs_for(op := find_op(node.op))
        call = op.plan([specs.get(value, value) for value in inputs])
        specs.update(zip(node.outputs, call.outputs, strict=True))
        steps.append(_Step(op, call, inputs, node.outputs))
    return steps


def _needed(steps: list[_Step], outputs: tuple[Value, ...]) -> list[_Step]:
    wanted, needed = {*outputs}, []
    for step in reversed(steps):
        if not wanted.isdisjoint(step.outputs):
            wanted.update(step.values)
            needed.append(step)
    return needed[::-1]


def _lifetimes(graph: Graph, steps: list[_Step], specs: dict[Value, Spec]) -> dict[Value, arena.Buffer]:
    """Each run writes the inputs anew before the first step, so their buffers are reused like any other."""
    uses = [[value for value, _ in graph.inputs.values()], *(step.values for step in steps), graph.outputs]
    first: dict[Value, int] = {}
    last: dict[Value, int] = {}
    for time, values in enumerate(uses):
        for value in values:
            first[value], last[value] = first.get(value, time), time
    return {
        value: arena.Buffer(specs[value].numel * specs[value].dtype.itemsize, first[value], last[value])
        for value in first
    }
