"""How far values, and so branches, may differ between the threads of a block."""

import enum
import re

from tree_sitter import Node

from any3d.port.rules.hazards.definitions import last_name
from any3d.port.syntax import SourceFile
from any3d.port.words import Word, declarator_of, type_of


class Spread(enum.IntEnum):
    NONE = 0
    """The same in the whole block."""
    WARPS = 1
    """The same in a warp, in blocks of the usual shapes."""
    LANES = 2


_BY_LANE = re.compile(r"atomic[A-Z]\w*|(__)?lane_id|lanemask_..|LaneId|LaneMask..|thread_(rank|index)")
_BY_WARP = re.compile(r"(__)?((ballot|any|all|uni|shfl|reduce_[a-z]+)_sync|ballot|any|all|shfl)")
_BARRIER = re.compile(r"__syncthreads(_count|_and|_or)?|CTA_SYNC")
_WHOLE_BLOCK = re.compile(r"thread_block\b|grid_group|this_grid")
_CUB_BLOCK = re.compile(r"Block(Reduce|Scan|RadixSort|MergeSort|Exchange|Discontinuity|Histogram)\w*")


def of_builtin(name: str, arguments: Spread) -> Spread:
    """The result of a function that the project does not define."""
    if _BY_LANE.fullmatch(name):
        return Spread.LANES
    if _BY_WARP.fullmatch(name):
        return min(arguments, Spread.WARPS)
    if name == "meta_group_rank" or name.endswith("activemask"):
        return Spread.WARPS
    return Spread.NONE if _BARRIER.fullmatch(name) else arguments


def tells_threads_apart(name: str) -> bool:
    return name == "threadIdx" or bool(_BY_LANE.fullmatch(name))


def may_be_barrier(name: str) -> bool:
    return name == "sync" or bool(_BARRIER.fullmatch(name) or _CUB_BLOCK.fullmatch(name))


def is_barrier(word: Word) -> bool:
    """Of the whole block: the intrinsic, a cooperative group's, or one inside CUB."""
    if word.text == "sync" and word.at(1).text == "(":
        group = word.at(-2) if word.is_member else word.at(2)
        return _is_whole_block(word.file, (group.at(-2) if group.text == ")" else group).node)
    if _CUB_BLOCK.fullmatch(word.text) and (arguments := word.arguments()):
        return arguments[-1][-1].at(2).text == "."
    return bool(_BARRIER.fullmatch(word.text)) and not word.is_macro_name


def _is_whole_block(file: SourceFile, name: Node) -> bool:
    declarator = declarator_of(file, file.text(name), name.start_byte)
    value = declarator.parent.child_by_field_name("value") if declarator and declarator.parent else None
    maker = last_name(value.children[0]) if value and value.type == "call_expression" else None
    return bool(_WHOLE_BLOCK.search(f"{file.text(maker or name)} {type_of(file, name)}"))
