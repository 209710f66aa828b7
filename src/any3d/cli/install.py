"""`any3d install`: a project's requirements, without those that are tied to CUDA."""

import argparse
import importlib
from pathlib import Path

from any3d.dropin import chosen_names
from any3d.errors import CommandError
from any3d.installer.packages import Kind
from any3d.installer.pip import carry_out
from any3d.installer.plan import LISTS, Plan, make_plan, without_hashes
from any3d.installer.requirement_files import read_requirements
from any3d.installer.serving import serving_map


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("lists", nargs="*", metavar="NAME", help=f"a list of our own: {', '.join(LISTS)}")
    parser.add_argument(
        "-r", "--requirement", action="append", default=[], type=Path, metavar="FILE", help="may be repeated"
    )
    parser.add_argument("--dry-run", action="store_true", help="say what would be done with each line, offline")


def main(args: argparse.Namespace) -> int:
    if unknown := [name for name in args.lists if name.lower() not in LISTS]:
        raise CommandError(f"there is no list {unknown[0]!r}; choose from {', '.join(LISTS)}, or give a file with -r")
    if not (files := [*(LISTS[name.lower()] for name in args.lists), *args.requirement]):
        raise CommandError(f"name one of {', '.join(LISTS)}, or give a requirement file with -r")
    try:
        chosen_names()
    except ValueError as error:
        raise CommandError(error) from None
    plan = make_plan(line for file in files for line in read_requirements(file))
    if args.dry_run:
        _print_section("Would install", dict.fromkeys(_wanted(plan), ""))
    else:
        carry_out(plan)
        importlib.invalidate_caches()
        print()
    blocking = {text: reason for text, (kind, reason) in plan.dropped.items() if kind is Kind.BLOCKS}
    _print_section("Left out", {text: reason for text, (_, reason) in plan.dropped.items() if text not in blocking})
    _print_section("Still blocks the code that imports it", blocking)
    for key, value in serving_map().items():
        print(f"{key:<26}{value}")
    return 0


def _wanted(plan: Plan) -> list[str]:
    wanted = [*plan.options, *map(without_hashes, plan.requirements)]
    wanted += [f"{text} (a constraint)" for text in map(without_hashes, plan.constraints)]
    wanted += [f"{name} (if it is missing)" for name in sorted(plan.companions)]
    return [*wanted, f"{plan.pytorch3d} (compiling nothing)"] if plan.pytorch3d else wanted


def _print_section(title: str, reasons: dict[str, str]) -> None:
    print(f"{title}:" if reasons else f"{title}: nothing")
    for text, reason in reasons.items():
        print(f"  {text:<30}  {reason}".rstrip())
    print()
