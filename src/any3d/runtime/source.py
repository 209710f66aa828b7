"""Reading a `.hip` file: its includes, its `#pragma any3d` lines and its kernels' signatures."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from any3d.errors import CompileError
from any3d.runtime.signature import Signature, find_signatures

INCLUDE_DIR = Path(__file__).with_name("include")
DEFAULT_BLOCK = 256

Defines = Mapping[str, int | str]

_INCLUDE = re.compile(r'\s*#\s*include\s+"([^"]+)"')
_PRAGMA = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+any3d[ \t]+(\w+)(.*?)(?://.*)?$", re.MULTILINE)


@dataclass(frozen=True)
class Source:
    path: Path
    text: str
    """The file with its includes pasted in, so that the cache key covers them and no compiler needs a search path."""
    signatures: Mapping[str, Signature]
    block: int
    """Threads per block."""
    generic: bool
    """Whether the kernels are right for any WAVE and BLOCK, 1 included, so that the CPU may run them as plain loops."""
    variants: tuple[Defines, ...]
    """The sets of compile-time parameters that are compiled ahead of time."""
    shared_bytes: int = 0
    """Shared memory that is asked for at the launch, as Triton's kernels do, instead of being declared."""
    is_independent: bool = False
    """Whether no thread works with another, so that the CPU may run each block's threads one after the other."""


def read_source(path: Path) -> Source:
    return parse_source(path, expand_includes(path), {})


def parse_source(path: Path, text: str, types: Mapping[str, str]) -> Source:
    """`text` has had its includes pasted in. `types` gives the meaning of its own names for types."""
    block, generic, variants = DEFAULT_BLOCK, False, []
    for keyword, rest in _PRAGMA.findall(text):
        words = rest.replace('"', " ").split()
        if keyword == "generic" and not words:
            generic = True
        elif keyword == "block" and rest.strip() in map(str, range(64, 1025, 64)):
            block = int(rest)
        elif keyword == "variant" and all("=" in word for word in words):
            variants.append(dict(word.split("=", 1) for word in words))
        else:
            raise CompileError(
                f"{path}: cannot read '#pragma any3d {keyword}{rest}'; expected 'generic', "
                "'block N' with N a multiple of 64 up to 1024, or 'variant \"NAME=VALUE ...\"'"
            )
    text = _PRAGMA.sub("", text)
    return Source(path, text, find_signatures(text, path, types), block, generic, tuple(variants) or ({},))


def expand_includes(path: Path, seen: set[Path] | None = None, text: str | None = None) -> str:
    """Paste each `#include "name"` in once, with `#line` marks that keep a compiler's log pointing at the real file.

    `text`, if given, stands for the file's own.
    """
    seen = set() if seen is None else seen
    if path in seen:
        return ""
    seen.add(path)
    # Two path components identify the file, and keep cache keys the same wherever the package is installed.
    label = Path(path.parent.name, path.name).as_posix()
    lines = [f'#line 1 "{label}"']
    for number, line in enumerate((path.read_text(encoding="utf-8-sig") if text is None else text).splitlines(), 1):
        if include := _INCLUDE.match(line):
            found = [folder / include[1] for folder in (path.parent, INCLUDE_DIR) if (folder / include[1]).is_file()]
            if not found:
                raise CompileError(f'{path}:{number}: cannot find the included file "{include[1]}"')
            lines += [expand_includes(found[0].resolve(), seen), f'#line {number + 1} "{label}"']
        else:
            lines.append(line)
    return "\n".join(lines) + "\n"


def translation_unit(source: Source, defines: Defines, platform_header: str) -> str:
    """Everything that the compiler sees: parameters, the platform's primitives, the prelude and the source."""
    seen: set[Path] = set()
    macros = [f"#define {name} {_literal(value)}\n" for name, value in sorted(defines.items())]
    headers = [expand_includes(INCLUDE_DIR / name, seen) for name in (platform_header, "prelude.h")]
    return "".join([*macros, *headers, source.text])


def _literal(value: int | str) -> str:
    return str(int(value)) if isinstance(value, bool) else str(value)
