"""Valid CUDA that PyTorch's hipify, which matches text, passes over or spoils."""

import re
from collections.abc import Iterator

from any3d.port import support
from any3d.port.changes import Edit
from any3d.port.conditions import needs_porting
from any3d.port.reach import is_left_alone, is_renamed
from any3d.port.syntax import Project, SourceFile
from any3d.port.words import Word, words

_CUB_HEADER = "cub_namespace.h"
# hipify has a list of CUB's names. These are on it in every version.
_RENAMED_OF_CUB = re.compile(
    r"Block(Reduce|Scan|Load|Store)|WarpReduce|Max|Min|Sum|ArgMax|ArgMin|KeyValuePair"
    r"|Device(RadixSort|Reduce|RunLengthEncode|Scan|SegmentedRadixSort|SegmentedReduce|Select)"
)
_RENAMED_IF_TIDY = "ATen/cuda", "ATen/native/cuda", "THC", "cuda.h"
# Before hipify 2, each of these gets another name, and `cuda::` before it becomes `hip::`.
_GUARDS_AND_STREAMS = (
    *("CUDAGuard", "OptionalCUDAGuard", "CUDAStreamGuard", "OptionalCUDAStreamGuard", "CUDAMultiStreamGuard"),
    *("CUDAStream", "getCurrentCUDAStream", "getDefaultCUDAStream", "setCurrentCUDAStream", "getStreamFromPool"),
    *("getStreamFromExternal", "CUDACachingAllocator", "current_device", "set_device", "device_synchronize"),
)


def rewrite(file: SourceFile, project: Project) -> Iterator[Edit]:
    if is_left_alone(file):
        return
    yield from _launches(file)
    yield from _includes(file, project)
    yield from _cub_namespace(file)
    yield from _aliased_namespace(file, project)


def _launches(file: SourceFile) -> Iterator[Edit]:
    """nvcc takes `<< <` for `<<<`, as editors format it."""
    for launch in file.nodes("kernel_call_syntax"):
        for bracket, tidy in (launch.children[0], "<<<"), (launch.children[-1], ">>>"):
            if file.text(bracket) != tidy and "".join(file.text(bracket).split()) == tidy:
                yield Edit(bracket.start_byte, bracket.end_byte, tidy, "spaces in launches")


def _includes(file: SourceFile, project: Project) -> Iterator[Edit]:
    """hipify follows only `#include ` with exactly that one space."""
    for path, name in file.includes():
        start = file.data.rfind(b"#", 0, path.start_byte)
        directive = file.between(start, path.start_byte)
        if directive != "#include " and "".join(directive.split()) == "#include" and needs_porting(file, start):
            targets = (other for other in project.resolve(file, name) if other.is_code)
            if name.startswith(_RENAMED_IF_TIDY) or any(is_renamed(other, project) for other in targets):
                yield Edit(start, path.start_byte, "#include ", "spaces in includes")


def _cub_namespace(file: SourceFile) -> Iterator[Edit]:
    uses = (word for word in words(file, ["cub"]) if _stays_cub(word) and needs_porting(file, word.start))
    if (use := next(uses, None)) and _CUB_HEADER not in support.headers_of(file):
        yield Edit(use.start, use.start, "", "CUB's namespace", _CUB_HEADER)


def _stays_cub(word: Word) -> bool:
    if word.qualifiers or word.is_member:
        return False
    if word.at(1).text == "::":
        return not _RENAMED_OF_CUB.fullmatch(word.file.between(word.end + 2, word.at(2).end))
    return word.at(1).text == ";" and "namespace" in (word.at(-1).text, word.at(-3).text)


def _aliased_namespace(file: SourceFile, project: Project) -> Iterator[Edit]:
    """After `namespace cuda = at::cuda`, `cuda::CUDAGuard` would be looked for in a missing namespace `hip`."""
    for word in words(file, _GUARDS_AND_STREAMS):
        if [part.text for part in word.qualifiers] == ["cuda"] and needs_porting(file, word.start):
            alias = word.qualifiers[0]
            if alias.at(-1).text != "::" and (owner := _owner_of_alias(project)):
                yield Edit(alias.start, alias.end, f"{owner}::cuda", "guard and stream namespaces")


def _owner_of_alias(project: Project) -> str | None:
    names = (word for file in project.code() for word in words(file, ["cuda"]))
    aliases = (word for word in names if (word.at(-1).text, word.at(1).text) == ("namespace", "="))
    targets = {"".join(word.at(step).text for step in range(2, 6)) for word in aliases}
    return min(targets).partition(":")[0] if targets and targets <= {"at::cuda;", "c10::cuda;"} else None
