"""`any3d port`: rewrite a CUDA extension so that it compiles, and means the same, on ROCm."""

import argparse
import os
import sys
from pathlib import Path

from any3d.errors import CommandError

try:
    from any3d.port import check, record, report
    from any3d.port.porter import Remark, port
    from any3d.port.tree import Tree
except ModuleNotFoundError as error:
    if not str(error.name).startswith("tree_sitter"):
        raise
    raise CommandError("it needs a parser: pip install tree-sitter tree-sitter-cuda") from None

_HAS_UNSAFE_CODE = 3
_STILL_PORTED = (
    "{} is back at the text that you edited, which is still ported. "
    "To get its first original, move it away and revert again"
)
_KEPT = "you have edited this header of ours, so it is kept. Delete it to get ours again"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the extension's sources")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--write", action="store_true", help="apply the changes instead of printing them")
    action.add_argument("--revert", action="store_true", help="restore the files as they were before --write")
    parser.add_argument("--check", action="store_true", help="compile a ported copy; --write then needs it to pass")
    for flags, name, metavar, text in (
        (["--arch"], "archs", "GFX", "an AMD target, such as gfx1201"),
        (["--exclude"], "excludes", "PATTERN", "leave these paths within DIR as they are"),
        (["-I"], "include_dirs", "FOLDER", "an include folder for --check, beyond those found in setup.py"),
        (["-D"], "defines", "NAME[=VALUE]", "likewise a macro"),
    ):
        parser.add_argument(*flags, dest=name, action="append", default=[], metavar=metavar, help=f"{text}; repeatable")
    parser.epilog = (
        "The diff goes to standard output, and the report to standard error. The exit code is 0 if all was ported, "
        f"{_HAS_UNSAFE_CODE} if some code is reported as unsafe, and 1 if the run failed and changed nothing."
    )


def main(args: argparse.Namespace) -> int:
    root = Path(os.path.realpath(args.folder))
    if not root.is_dir():
        raise CommandError(f"{args.folder} is not a folder")
    if args.check and (args.revert or not args.archs):
        raise CommandError(
            "--check cannot go with --revert" if args.revert else "--check needs --arch, such as gfx1201"
        )
    try:
        if args.revert:
            restored, still_ported = record.revert(root)
            _say(*(f"reverted {name}" for name in restored), *(_STILL_PORTED.format(name) for name in still_ported))
            return 0
        return _port(Tree(root, args.excludes), args)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CommandError(f"{error}. Nothing was changed") from None


def _port(tree: Tree, args: argparse.Namespace) -> int:
    if not any(name.lower().endswith((".cu", ".cuh")) for name in tree.files):
        raise CommandError("\n".join([f"{args.folder} has no .cu or .cuh file", *report.remarks(tree.remarks)]))
    result = port(tree.files)
    for name in record.edited_additions(tree.root):
        if result.files.pop(name, None) is not None:
            tree.remarks.append(Remark(name, 0, _KEPT, False))
    ported = tree.left_out | tree.files | result.files
    advice = check.build_advice(ported, args.archs)
    compiles = not args.check or _compiles(tree.root, ported, args)
    if is_written := args.write and compiles and bool(result.files):
        record.write(tree.root, {name: tree.encoded(name, data) for name, data in result.files.items()})
    elif not args.write:
        sys.stdout.buffer.writelines(report.diff(tree.files, result.files))
        sys.stdout.flush()

    remarks = tree.remarks + (result.remarks_after if is_written else result.remarks)
    _say(*report.remarks(remarks), *report.summary(result, len(tree.files), is_written))
    _say(f"Build with: {advice.command}" if advice.command else "No build command: CMake files are yours to port")
    _say(f"ROCm packages: {' '.join(advice.packages)}")
    if not compiles:
        raise CommandError("the ported copy does not compile, and nothing was changed")
    if unsafe := sum(remark.is_unsafe for remark in remarks):
        _say(f"Left for you to look at, as unsafe: {unsafe}")
    return _HAS_UNSAFE_CODE if unsafe else 0


def _compiles(root: Path, files: dict[str, bytes], args: argparse.Namespace) -> bool:
    checked = check.check(root, files, args.archs, args.include_dirs, args.defines)
    _say(f"Checked with {checked.compiler}")
    failures: dict[str, list[str]] = {}
    for result in checked.results:
        if not result.ok:
            lines = report.from_the_cause(result.log)
            failures.setdefault(lines[0].strip() if lines else "", lines)
    _say(*(f"Cause: {cause}" for cause in failures))
    _say(*(f"{'ok' if ok else 'FAILED':6}  {arch:8}  {path}" for path, arch, ok, _ in checked.results))
    _say(*(line for lines in failures.values() for line in lines))
    return all(result.ok for result in checked.results)


def _say(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)
