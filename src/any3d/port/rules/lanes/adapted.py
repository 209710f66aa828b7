"""Code whose author has given ROCm the hardware's wave. What it shares with NVIDIA must not be cut to 32 lanes."""

import functools
import re
from collections.abc import Iterator

from any3d.port.changes import Finding
from any3d.port.conditions import is_written_for_rocm, needs_porting
from any3d.port.rules.lanes.intrinsics import MASKED, OF_CUDA, SIZES
from any3d.port.syntax import Project, SourceFile, follow
from any3d.port.words import Word, names_in, words

_WIDTH_NAME = re.compile(r"(?i)warp|wave|lanes")
_NARROW_MASK = re.compile(r"(?i)0x[\da-f]{1,8}u?|~0u?|-1")


def where_adapted(file: SourceFile, project: Project) -> str | None:
    """The file and line that show it, in any translation unit that `file` is part of."""
    return _adapted_files(project).get(file)


def report(file: SourceFile, offset: int, place: str) -> Iterator[Finding]:
    reason = f"{place} gives ROCm the hardware's wave, so the warp code here was left as it is"
    yield Finding(offset, reason, is_unsafe=False)
    for word in words(file, [f"__{name}" for name in MASKED]):
        mask = "".join(each.text for each in (word.arguments() or [[]])[0])
        if _NARROW_MASK.fullmatch(mask) and needs_porting(file, word.start) and not _is_redefined(word):
            yield Finding(word.start, f"ROCm 7 refuses this 32-bit mask. Give it one of 64 bits: {reason}")


def _is_redefined(word: Word) -> bool:
    return any(other.is_macro_name for other in words(word.file, [word.text]))


@functools.lru_cache(maxsize=1)
def _adapted_files(project: Project) -> dict[SourceFile, str]:
    places = {file: place for file in project.code() if (place := _first_use_of_the_wave(file))}
    adapted = dict(places)
    for file in project.code() if places else ():
        unit = follow([file], project.included)
        if place := next((places[each] for each in unit if each in places), None):
            adapted = dict.fromkeys(unit, place) | adapted
    return adapted


def _first_use_of_the_wave(file: SourceFile) -> str | None:
    names = {name for name in names_in(file) if name in OF_CUDA or _WIDTH_NAME.search(name)}
    starts = [word.start for word in words(file, names) if _uses_the_wave(word)]
    return f"{file.path}:{file.line(min(starts))}" if starts else None


def _uses_the_wave(word: Word) -> bool:
    if "AMDGCN_WAVEFRONT_SIZE" in word.text or word.text == "__builtin_amdgcn_wavefrontsize":
        return True
    if not is_written_for_rocm(word.file, word.start):
        return False
    if word.text not in OF_CUDA:
        value = word.file.between(word.end, word.end + 16)
        return (word.text in SIZES and not word.is_macro_name) or bool(re.match(r"[ \t=({]*64[uU]?\b", value))
    if word.text == "__syncwarp" or word.is_macro_name or word.declares_function:
        return False
    has_width = len(word.arguments() or []) == (4 if word.text.endswith("_sync") else 3)
    return not (word.text.startswith("__shfl") and has_width)
