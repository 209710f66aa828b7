"""Includes of NVIDIA's headers that PyTorch's hipify has no name for."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from any3d.port import support
from any3d.port.changes import Edit, Finding
from any3d.port.conditions import needs_porting
from any3d.port.syntax import Project, SourceFile
from any3d.port.words import words

# Those that every version of hipify renames.
_RENAMED = re.compile(
    r"""cub/(cub|config|util_(allocator|ptx|type) | block/block_(reduce|raking_layout|load|store|scan)
    | device/device_(run_length_encode|radix_sort|reduce|scan|select))\.cuh""",
    re.VERBOSE,
)
_PARTS_OF_RUNTIME = re.compile(
    r"""((crt/)?(host_defines|host_config|math_functions|common_functions) | builtin_types | vector_functions
    | device_(launch_parameters|types|atomic_functions|double_functions) | cuda_(device_runtime_api|surface_types)
    | sm_\d+_(intrinsics|atomic_functions) | (texture|surface)_(types|(fetch_|indirect_)?functions))\.h""",
    re.VERBOSE,
)
_TWINS = {"cuda_fp8.h": "hip/hip_fp8.h", "cuda_gl_interop.h": "hip/hip_gl_interop.h"}
_OURS = {
    "math_constants.h": "math_constants_amd.h",
    "cooperative_groups/reduce.h": "group_functions_amd.h",
    "cooperative_groups/scan.h": "group_functions_amd.h",
}
# Neither HIP nor our header has these functions of the groups. Their headers are often included and never used.
_GROUP_FUNCTIONS = {
    "cooperative_groups/reduce.h": ("reduce_update_async", "reduce_store_async"),
    "cooperative_groups/scan.h": ("inclusive_scan_update", "exclusive_scan_update"),
    "cooperative_groups/memcpy_async.h": ("memcpy_async", "wait", "wait_prior"),
}
_WITHOUT_TWIN = re.compile(
    r"(mma|cuda_pipeline\w*|cuda_awbarrier\w*|cudaTypedefs|cudnn\w*|optix\w*|npp\w*|nvjpeg)\.h|(cuda|cutlass|cute|nv)/.+"
)


def rewrite(file: SourceFile, project: Project) -> Iterator[Edit | Finding]:
    for node, name in file.includes():
        twin = _twin(file, name)
        is_ours_to_port = (twin or _WITHOUT_TWIN.fullmatch(name)) and needs_porting(file, node.start_byte)
        if not is_ours_to_port or project.resolve(file, name):
            continue
        if not twin:
            yield Finding(node.start_byte, f"ROCm has nothing that can stand for <{name}>")
        elif used := _used_of_groups(name, project):
            yield Finding(node.start_byte, f"ROCm has no <{name}>, and this project calls its {used}()")
        else:
            yield _choice(file, node, twin)


def _twin(file: SourceFile, name: str) -> str | None:
    if name in _OURS:
        return f'"{support.include_path(file, _OURS[name])}"'
    if name in _GROUP_FUNCTIONS:
        return "<hip/hip_cooperative_groups.h>"
    if _PARTS_OF_RUNTIME.fullmatch(name):
        return "<hip/hip_runtime.h>"
    if name.startswith("cub/") and not _RENAMED.fullmatch(name):
        return "<hipcub/hipcub.hpp>"
    return f"<{_TWINS[name]}>" if name in _TWINS else None


def _used_of_groups(header: str, project: Project) -> str | None:
    """A call that is qualified by another library's name is not one of them."""
    for file in project.code() if header in _GROUP_FUNCTIONS else ():
        for word in words(file, _GROUP_FUNCTIONS[header]):
            is_other = word.is_member or {"std", "thrust", "cub", "at"} & {part.text for part in word.qualifiers}
            if word.at(1).text == "(" and not is_other and needs_porting(file, word.start):
                return word.text
    return None


def _choice(file: SourceFile, path: Node, twin: str) -> Edit:
    """The whole line is kept for NVIDIA, but for a comment that goes on below it."""
    start = (path.parent or path).start_byte
    rest = re.compile(rb"[ \t]*//[^\r\n\\]*(?=[\r\n])").match(file.data, path.end_byte)
    end = rest.end() if rest else path.end_byte
    text = f"#ifdef __HIP_PLATFORM_AMD__\n#include {twin}\n#else\n{file.between(start, end)}\n#endif"
    return Edit(start, end, text, "CUDA headers")
