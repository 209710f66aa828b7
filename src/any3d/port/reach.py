"""Which files of the tree a file includes, and which of them PyTorch's hipify has to rename."""

import functools
import re

from any3d.port import support
from any3d.port.conditions import is_compiled_for_rocm
from any3d.port.syntax import Project, SourceFile, follow

# More than hipify acts on, which does no harm. Our own headers count, since it renames within them too.
_CUDA = re.compile(
    rb"cuda|CUDA|\bcu(b\b|blas|rand|sparse|fft|solver|Complex)|\bCU[a-z]|cooperative_groups|vector_types|__nv_|THC|<<<"
    rb"|__global__|__shared__|__syncthreads|" + support.FOLDER.encode()
)


def reached(file: SourceFile, project: Project) -> set[SourceFile]:
    """The file, and all that it may include on ROCm, directly or not."""
    return set(follow([file], _graph(project).__getitem__))


def is_renamed(file: SourceFile, project: Project) -> bool:
    """Whether the original would be wrong in a ROCm build, for its own text or for what it includes."""
    return file in _renamed(project)


def is_left_alone(file: SourceFile) -> bool:
    """hipify does not look in this folder, where libraries know about HIP themselves."""
    return file.path.startswith("third_party/")


@functools.lru_cache(maxsize=1)
def _graph(project: Project) -> dict[SourceFile, list[SourceFile]]:
    return {
        file: [other for name in _names(file) for other in project.resolve(file, name) if other.is_code]
        for file in project.code()
    }


@functools.lru_cache(maxsize=4096)
def _names(file: SourceFile) -> list[str]:
    return [name for node, name in file.includes() if is_compiled_for_rocm(file, node.start_byte)]


@functools.lru_cache(maxsize=1)
def _renamed(project: Project) -> set[SourceFile]:
    graph = {file: included for file, included in _graph(project).items() if not is_left_alone(file)}
    found = {file for file in graph if _CUDA.search(file.path.encode(errors="replace")) or _CUDA.search(file.data)}
    while more := {file for file in graph.keys() - found if not found.isdisjoint(graph[file])}:
        found |= more
    return found
