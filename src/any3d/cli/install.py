"""`any3d install`: a project's requirements, without those that are tied to CUDA."""

import argparse
import importlib
import platform
from pathlib import Path

from any3d.dropin import chosen_names
from any3d.errors import CommandError
from any3d.installer import imports
from any3d.installer.packages import Kind
from any3d.installer.pip import carry_out
from any3d.installer.plan import LISTS, Plan, make_plan, without_hashes
from any3d.installer.project_files import read_project_file
from any3d.installer.requirement_files import python_range
from any3d.installer.serving import serving_map


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("lists", nargs="*", metavar="NAME", help=f"a list of our own: {', '.join(LISTS)}")
    kinds = "a requirement file, pyproject.toml, environment.yml, pylock.toml, uv.lock, poetry.lock or pdm.lock"
    parser.add_argument(
        "-r", "--requirement", action="append", default=[], type=Path, metavar="FILE", help=f"{kinds}; may be repeated"
    )
    parser.add_argument(
        "--extra", action="append", default=[], metavar="NAME", help="an extra or a group of a pyproject.toml; likewise"
    )
    parser.add_argument("--dry-run", action="store_true", help="say what would be done with each line, with no index")


def main(args: argparse.Namespace) -> int:
    if unknown := [name for name in args.lists if name.lower() not in LISTS]:
        raise CommandError(f"there is no list {unknown[0]!r}; choose from {', '.join(LISTS)}, or give a file with -r")
    lists = [LISTS[name.lower()] for name in args.lists]
    if not lists and not args.requirement:
        raise CommandError(f"name one of {', '.join(LISTS)}, or give a requirement file with -r")
    if args.extra and not any(file.suffix in (".toml", ".lock") for file in args.requirement):
        raise CommandError("--extra goes with a pyproject.toml, or its lock file")
    try:
        chosen_names()
    except ValueError as error:
        raise CommandError(error) from None
    plan = make_plan(line for file in [*lists, *args.requirement] for line in read_project_file(file, args.extra))
    for path in lists:
        if not python_range(path).contains(platform.python_version(), prereleases=True):
            problem = f"its pins have wheels for Python {python_range(path)} here, not {platform.python_version()}"
            if not args.dry_run:
                raise CommandError(f"cannot install {path.stem}: {problem}")
            plan.doubts[path.stem] = problem
    if args.dry_run:
        _print_section("Would install", dict.fromkeys(_wanted(plan), ""))
    else:
        carry_out(plan)
        plan.doubts.clear()
        importlib.invalidate_caches()
        print()
    imports.add_findings(plan, args.requirement)
    _print_outcome(plan)
    return 0


def _wanted(plan: Plan) -> list[str]:
    wanted = [*plan.options, *(text for text in map(without_hashes, plan.requirements) if text not in plan.doubts)]
    wanted += [f"{text} (a constraint)" for text in plan.constraints]
    wanted += [f"{name} (if it is missing)" for name in sorted(plan.companions)]
    return [*wanted, *(f"{source} (compiling nothing)" for source in plan.layers.values())]


def _print_outcome(plan: Plan) -> None:
    blocking = {text: reason for text, (kind, reason) in plan.dropped.items() if kind is Kind.BLOCKS}
    _print_section("Left out", {text: reason for text, (_, reason) in plan.dropped.items() if text not in blocking})
    if plan.notes:
        _print_section("Worth knowing", plan.notes)
    _print_section("Still blocks the code that imports it", blocking | plan.doubts)
    for key, value in serving_map().items():
        print(f"{key:<26}{value}")


def _print_section(title: str, reasons: dict[str, str]) -> None:
    print(f"{title}:" if reasons else f"{title}: nothing")
    for text, reason in reasons.items():
        print(f"  {text:<30}  {reason}".rstrip())
    print()
