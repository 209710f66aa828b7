"""Build scripts: nvcc's flags, headers that hipify would skip, and tests for a toolkit. NVIDIA keeps its flags."""

import ast
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

from any3d.port.changes import Edit, Finding
from any3d.port.inserted import flags, headers
from any3d.port.reach import is_renamed, reached
from any3d.port.scripts import BUILDERS, CPP_EXTENSION, Script, is_build_script
from any3d.port.syntax import SOURCE_SUFFIXES, Project, SourceFile

_SEEN_BY_HIPIFY = ".cu", ".cuh", ".c", ".cc", ".cpp", ".h", ".hpp"
_SEPARATE_LINKING = re.compile(r"--?(rdc|relocatable-device-code)([= ]true)?|--?(dc|device-c|dlink|device-link|dlto)")
_NVIDIA_LIBRARY = re.compile(
    r"(?:-l)?(cuda|cudart|cudadevrt|cublas|cublasLt|cusparse|cusolver|curand|cufft|cudnn|nvrtc)"
)
_OLD_STANDARD = re.compile(rb"""(?<=["'\s])(?:--?std=|/std:)(?:c|gnu)\+\+(98|03|0x|11|1y|14)\b""")
_LINK_OPTIONS = "libraries", "extra_link_args", "extra_ldflags"
_CMAKE_CUDA = re.compile(rb"(?im)^[ \t]*(project|enable_language|find_package)\s*\([^)]*\bCUDA")


def rewrite(file: SourceFile, project: Project) -> Iterator[Edit | Finding]:
    if file.path.endswith("CMakeLists.txt") and (cuda := _CMAKE_CUDA.search(file.data)):
        is_only_build = not any(is_build_script(path, other.data) for path, other in project.files.items())
        yield Finding(cuda.start(), "CMake builds are not ported: they need the HIP language and hipify", is_only_build)
    if not is_build_script(file.path, file.data):
        return
    try:
        script = Script(file.data)
    except SyntaxError as error:
        yield Finding(0, f"this build script cannot be read, so its flags are not ported: {error}")
        return
    if builders := script.uses(*BUILDERS):
        defined = {node.name for node in script.tree.body if isinstance(node, ast.FunctionDef)}
        texts = (str(node.value) for node in _strings(script))
        # One in a round, since both change the same names.
        if "_any3d_flags" not in defined and any(_needs_translation(text, project) for text in texts):
            yield from _wrap(script, builders, flags, "_any3d_flags", "nvcc flags")
        elif "_any3d_headers" not in defined and _hipify_falls_short(script, project):
            yield from _wrap(script, builders, headers, "_any3d_headers", "files that hipify skips or misreads")
        yield from _toolkit_tests(script)
        yield from _linking(script)
        yield from _old_standards(script, file.data)


def nvcc_only(given: Sequence[str]) -> list[str]:
    """Those of the flags that hipcc refuses."""
    refused = (flag for flag in given if not flag.startswith(("-D", "-U")))
    return [flag for flag in refused if flags._any3d_hipcc_flags([flag]) != [flag] or _SEPARATE_LINKING.fullmatch(flag)]


def _strings(script: Script) -> Iterator[ast.Constant]:
    return (node for node in script.nodes_on_rocm() if isinstance(node, ast.Constant) and isinstance(node.value, str))


def _needs_translation(text: str, project: Project) -> bool:
    """A macro with CUDA in its name matters only if device code tests it."""
    if text.startswith("-D") and "__CUDA_NO_" not in text and "CUDA" in (name := text[2:].partition("=")[0]):
        sources = (file for file in project.code() if file.path.endswith(".cu"))
        return any(name.encode() in other.data for file in sources for other in reached(file, project))
    return flags._any3d_hipcc_flags(text.split()) != text.split() and text.startswith("-")


def _hipify_falls_short(script: Script, project: Project) -> bool:
    if not all(_is_plain_utf8(file.data) for file in project.code()):
        return True
    sources = (file for file in project.code() if file.path.endswith((*SOURCE_SUFFIXES, ".c")))
    included = {other for file in sources for other in reached(file, project) - {file} if is_renamed(other, project)}
    is_loaded = bool(script.uses(f"{CPP_EXTENSION}.load"))
    return any(is_loaded or not other.path.endswith(_SEEN_BY_HIPIFY) for other in included)


def _is_plain_utf8(data: bytes) -> bool:
    """hipify stops at other encodings, and writes a line before a byte order mark, which then does not compile."""
    return data.decode("utf-8-sig", "ignore").encode() == data


def _wrap(script: Script, builders: list[ast.expr], module: ModuleType, wrapper: str, kind: str) -> Iterator[Edit]:
    code = Path(module.__file__ or "").read_text().split('"""', 2)[2].strip()
    place = _after_imports(script, builders[0])
    yield Edit(place, place, f"\n{code}\n\n\n", kind)
    for node in builders:
        yield Edit(script.start(node), script.end(node), f"{wrapper}({ast.unparse(node)})", kind)


def _after_imports(script: Script, first_use: ast.expr) -> int:
    """The start of a line that is between two statements of the module, and before the first use."""
    body = script.tree.body
    place = next(
        i for i, node in enumerate(body) if not _is_preamble(node) or script.end(node) > script.start(first_use)
    )
    while place and body[place - 1].end_lineno == body[place].lineno:
        place -= 1
    if place:
        return script.line_start((body[place - 1].end_lineno or 0) + 1)
    return script.line_start(min(node.lineno for node in [body[0], *getattr(body[0], "decorator_list", [])]))


def _is_preamble(node: ast.stmt) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, ast.Import | ast.ImportFrom)


def _toolkit_tests(script: Script) -> Iterator[Edit | Finding]:
    """CUDA_HOME is None on ROCm, so a script that asks it for a toolkit would silently build without the kernels."""
    uses = script.uses(f"{CPP_EXTENSION}.CUDA_HOME")
    if not uses or script.uses(f"{CPP_EXTENSION}.ROCM_HOME", f"{CPP_EXTENSION}.IS_HIP_EXTENSION"):
        return
    if not set(uses) <= set(_tested(script.tree)):
        if on_rocm := set(uses) & set(script.nodes_on_rocm()):
            reason = "CUDA_HOME is None on ROCm, where ROCM_HOME has the toolkit: see that the build does without it"
            yield Finding(min(script.start(use) for use in uses if use in on_rocm), reason, is_unsafe=False)
        return
    for use in uses:
        rocm = f"{ast.unparse(use.value)}.ROCM_HOME" if isinstance(use, ast.Attribute) else "ROCM_HOME"
        yield Edit(script.start(use), script.end(use), f"({ast.unparse(use)} or {rocm})", "tests for a toolkit")
    imports = (node for node in ast.walk(script.tree) if isinstance(node, ast.ImportFrom))
    for alias in (alias for node in imports for alias in node.names if node.module == CPP_EXTENSION):
        if alias.name == "CUDA_HOME":
            yield Edit(script.end(alias), script.end(alias), ", ROCM_HOME", "tests for a toolkit")


def _tested(tree: ast.AST) -> Iterator[ast.expr]:
    """The expressions of which only the truth, or whether they are None, is asked."""
    for node in ast.walk(tree):
        match node:
            case ast.Compare(left=left, ops=[_], comparators=[ast.Constant(value=None)]):
                yield left
            case ast.If(test=test) | ast.IfExp(test=test) | ast.Assert(test=test) | ast.UnaryOp(operand=test):
                yield from test.values if isinstance(test, ast.BoolOp) else [test]


def _linking(script: Script) -> Iterator[Finding]:
    for node in _strings(script):
        if _SEPARATE_LINKING.fullmatch(str(node.value)):
            yield Finding(script.start(node), "PyTorch cannot link device code across files on ROCm as it does here")
    options = (node for node in script.nodes_on_rocm() if isinstance(node, ast.keyword) and node.arg in _LINK_OPTIONS)
    named = {node for option in options for node in ast.walk(option)}
    for node in _strings(script):
        if (library := _NVIDIA_LIBRARY.fullmatch(str(node.value))) and (node in named or library[0] != library[1]):
            yield Finding(
                script.start(node), f"this links NVIDIA's {library[1]}: on ROCm, name its twin or leave it out"
            )


def _old_standards(script: Script, data: bytes) -> Iterator[Edit]:
    """PyTorch's headers have needed C++17 since 2.1, on NVIDIA too."""
    for node in _strings(script):
        for found in _OLD_STANDARD.finditer(data, script.start(node), script.end(node)):
            yield Edit(*found.span(1), "17", "old C++ standards")
