"""Recording launches as a HIP or CUDA graph, through PyTorch's own capture."""

from collections.abc import Callable
from typing import TypeVar

import torch

_Result = TypeVar("_Result")


def record(
    work: Callable[[], _Result], device: torch.device, stream: torch.cuda.Stream | None = None
) -> tuple[Callable[[], None], _Result]:
    """The function that replays `work`, and what `work` returned. The kernels must have been loaded before."""
    graph = torch.cuda.CUDAGraph()
    # Other threads, such as a data loader's, may go on using the device.
    with (
        torch.cuda.device(device),
        torch.cuda.graph(graph, stream=stream or torch.cuda.Stream(), capture_error_mode="thread_local"),
    ):
        result = work()
    return graph.replay, result
