"""The warp functions and the warp's size, as CUDA and PyTorch spell them."""

from collections.abc import Iterator

from any3d.port.changes import Edit
from any3d.port.syntax import Project, SourceFile
from any3d.port.words import Word, is_projects_own, words

HEADER = "lanes.h"
WARP_SIZE = "any3d_port::warp_size()"

SHUFFLES = "shfl", "shfl_up", "shfl_down", "shfl_xor"
_OLD = "ballot", "any", "all", *SHUFFLES
_REDUCTIONS = [f"reduce_{operation}" for operation in ("add", "min", "max", "and", "or", "xor")]
MASKED = "syncwarp", *(f"{name}_sync" for name in (*_OLD, "uni", "match_any", "match_all", *_REDUCTIONS))
"""Those that take a mask first, by their names in lanes.h."""

OF_CUDA = {f"__{name}": name for name in (*MASKED, *_OLD, "activemask", "lane_id")}
_OF_PYTORCH = {f"WARP_{name.upper()}": f"warp_{name}" for name in ("ballot", *SHUFFLES)}
_OF_PYTORCH |= {"WARP_SYNC": "syncwarp", "ACTIVE_MASK": "activemask"}
SIZES = "warpSize", "C10_WARP_SIZE"


def rewrite(file: SourceFile, project: Project) -> Iterator[Edit]:
    for word in words(file, OF_CUDA):
        if _is_global_use(word) and _is_function(word):
            yield renamed(word, word, OF_CUDA[word.text])
    for word in words(file, _OF_PYTORCH):
        if _is_global_use(word) and _is_function(word) and not is_projects_own(word, project):
            yield renamed(word, word, _OF_PYTORCH[word.text])
    for word in words(file, SIZES):
        if _is_global_use(word) and not is_projects_own(word, project):
            yield Edit(word.start, word.end, WARP_SIZE, "warp size", HEADER)
    for word in words(file, ["warp_size"]):
        if [each.text for each in word.qualifiers] == ["at", "cuda"] and word.arguments() == []:
            yield Edit(word.qualifiers[0].start, word.at(2).end, WARP_SIZE, "warp size", HEADER)


def renamed(first: Word, last: Word, name: str) -> Edit:
    return Edit(first.start, last.end, f"any3d_port::{name}", "warp function", HEADER)


def _is_global_use(word: Word) -> bool:
    is_pasted = "##" in word.file.between(max(word.start - 3, 0), word.end + 3)
    return not (word.is_member or word.qualifiers or word.is_macro_name or word.declares_function or is_pasted)


def _is_function(word: Word) -> bool:
    """Standard libraries call variables `__all` and `__any`. A longer name may be passed to a macro without a call."""
    return word.at(1).text == "(" or word.text not in ("__all", "__any")
