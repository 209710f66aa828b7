"""What follows the hardware's wave on ROCm, in CUB, cooperative groups, PyTorch and the runtime."""

import re
from collections.abc import Iterator

from any3d.port.changes import Edit, Finding
from any3d.port.rules.lanes.intrinsics import HEADER, OF_CUDA, WARP_SIZE, renamed
from any3d.port.syntax import Project, SourceFile, ancestors
from any3d.port.words import Word, is_projects_own, words

# The template arguments before the width. None has no default.
_CUB_CLASSES: dict[str, tuple[str | None, ...]] = {
    "WarpReduce": (None,),
    "WarpScan": (None,),
    "WarpExchange": (None, None),
    "WarpMergeSort": (None, None),
    "WarpLoad": (None, None, "WARP_LOAD_DIRECT"),
    "WarpStore": (None, None, "WARP_STORE_DIRECT"),
}
_CUB_FUNCTIONS = {"LaneId": "lane_id", "WARP_SYNC": "syncwarp", "WARP_BALLOT": "warp_ballot"}
_CUB_FUNCTIONS |= {f"LaneMask{relation}": f"lanemask_{relation.lower()}" for relation in ("Lt", "Le", "Gt", "Ge")}
_CUB_OF_THE_WAVE = "WarpId", "WarpMask", "WARP_ANY", "WARP_ALL", "MatchAny"
_PYTORCH_OF_THE_WAVE = "WarpReduceSum", "WarpReduceMax", "WarpReduce"
_VOTES = "ballot", "match_any", "match_all"


def rewrite(file: SourceFile, project: Project) -> Iterator[Edit | Finding]:
    yield from _cub_widths(file, project)
    yield from _cub_functions(file, project)
    yield from _pytorch_reductions(file)
    yield from _coalesced_groups(file)
    yield from _queried_sizes(file)


def _is_cubs(word: Word, project: Project) -> bool:
    if word.qualifiers:
        return word.qualifiers[-1].text == "cub"
    usings = {(each.at(-1).text, each.at(2).text) for each in words(word.file, ["cub"])}
    is_used = ("using", word.text) in usings or any(before == "namespace" for before, _ in usings)
    return is_used and not word.is_member and not is_projects_own(word, project)


def _cub_widths(file: SourceFile, project: Project) -> Iterator[Edit]:
    for word in words(file, _CUB_CLASSES):
        given, wanted = word.arguments("<"), _CUB_CLASSES[word.text]
        if given and len(given) <= len(wanted) and None not in wanted[len(given) :] and _is_cubs(word, project):
            end = given[-1][-1].end + _closers_of_others(given[-1])
            added = "".join(f", cub::{default}" for default in wanted[len(given) :])
            yield Edit(end, end, f"{added}, 32", "CUB's warp width")


def _closers_of_others(argument: list[Word]) -> int:
    """1 if the argument's own last `>` shares a token with the one that ends the list."""
    opened = sum({"<": 1, ">": -1, ">>": -2}.get(word.text, 0) for word in argument)
    return int(opened == 1 and argument[-1].at(1).text == ">>")


def _cub_functions(file: SourceFile, project: Project) -> Iterator[Edit | Finding]:
    for word in words(file, ["CUB_PTX_WARP_THREADS"]):
        if not is_projects_own(word, project):
            yield Edit(word.start, word.end, WARP_SIZE, "warp size", HEADER)
    for word in words(file, [*_CUB_FUNCTIONS, *_CUB_OF_THE_WAVE]):
        if word.at(1).text in ("(", "<") and _is_cubs(word, project):
            if word.text in _CUB_FUNCTIONS:
                yield renamed([*word.qualifiers, word][0], word, _CUB_FUNCTIONS[word.text])
            else:
                reason = f"hipCUB's {word.text} goes by the whole wave, which may have 64 lanes"
                yield Finding(word.start, f"{reason}. Use threadIdx or the *_sync functions instead")


def _pytorch_reductions(file: SourceFile) -> Iterator[Finding]:
    for word in words(file, _PYTORCH_OF_THE_WAVE):
        if word.qualifiers and word.qualifiers[-1].text == "cuda_utils":
            reason = f"PyTorch's {word.text} takes in the whole wave, which may have 64 lanes"
            yield Finding(word.start, f"{reason}. Reduce with __shfl_down_sync or cub::WarpReduce instead")


def _coalesced_groups(file: SourceFile) -> Iterator[Finding]:
    """Ranks, sizes and shuffles are right in a group of any size. Masks of 32 bits are not."""
    for word in words(file, ["coalesced_threads"]):
        if word.arguments() == [] and not word.declares_function:
            function = next((node for node in ancestors(word.node) if node.type == "function_definition"), word.node)
            masks = words(file, [*_VOTES, *OF_CUDA, *OF_CUDA.values()])
            has_masks = any(function.start_byte <= each.start < function.end_byte for each in masks if _is_mask(each))
            advice = "Its lanes do not fit the 32-bit masks here: use __activemask() and the *_sync functions instead"
            reason = advice if has_masks else "That is right unless the code counts on at most 32"
            yield Finding(word.start, f"on a wave of 64 lanes this group may have 64 threads. {reason}", has_masks)


def _is_mask(word: Word) -> bool:
    return word.text in _VOTES if word.is_member else word.at(1).text == "("


def _queried_sizes(file: SourceFile) -> Iterator[Finding]:
    for word in words(file, ["warpSize", "cudaDevAttrWarpSize", "CU_DEVICE_ATTRIBUTE_WARP_SIZE"]):
        if word.text != "warpSize" or (word.is_member and _is_device_properties(word.at(-2))):
            reason = "the runtime gives 64 for the warp's size on some AMD GPUs, but a ported kernel's warp is 32 lanes"
            yield Finding(word.start, f"{reason}. Write 32 here")


def _is_device_properties(owner: Word) -> bool:
    if not owner.is_name:
        return any("DeviceProperties" in owner.at(-distance).text for distance in range(2, 10))
    declared = rf"cudaDeviceProp\b[^;()]*\b{owner.text}\b|\b{owner.text}\s*=[^;]*DeviceProperties"
    return bool(re.search(declared.encode(), owner.file.data))
