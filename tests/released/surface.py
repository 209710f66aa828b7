"""What a program can use of the any3d that is importable. `python tests/released/surface.py` prints it as JSON.

Public are the names in `__all__` of the packages below, what the served libraries offer, the members of those classes,
the commands' arguments, the environment variables, and `torch.ops.any3d`.
"""

import argparse
import enum
import importlib
import inspect
import json
import pkgutil
import re
import sys
from pathlib import Path
from unittest import mock

import torch

import any3d
from any3d import cli, dropin

_FAMILIES = "mesh", "splat", "sparse", "attention", "geometry", *getattr(any3d, "FAMILIES", ())
_OTHERS = "", ".custom", ".errors", ".mesh.shapes", ".runtime"
MODULES = [
    *(f"any3d.{family}{part}" for family in _FAMILIES for part in ("", ".twins")),
    *(f"any3d{m}" for m in _OTHERS),
]
_SERVED = "diff_gaussian_rasterization flash_attn kaolin nvdiffrast pytorch3d simple_knn spconv xformers"
_OURS = ("any3d", *_SERVED.split())
_PREFIXES = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}


def _parameters(value):
    """One word for each, as in a `def`, with `*` before those that must be named."""
    if isinstance(value, enum.EnumMeta):  # Python gives it a signature that differs between its own releases
        return ""
    if inspect.isclass(value) and getattr(value.__init__, "__module__", "").startswith("torch"):  # likewise PyTorch
        return ""
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return ""
    words = []
    for each in parameters:
        if each.kind is each.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        default = re.sub(r" at 0x\w+| ", "", repr(each.default))
        words.append(_PREFIXES.get(each.kind, "") + each.name + f"={default}" * (each.default is not each.empty))
    return " ".join(words)


def _is_ours(value):
    return getattr(value, "__module__", "").startswith(_OURS)


def _has_public_home(module, key):
    """A package also holds the helpers that it imported from its private modules."""
    return module.__name__.startswith("gsplat") or "._" not in vars(module)[key].__module__


def _served_modules():
    dropin.install_finder()
    yield from ("gsplat.rendering", "gsplat.cuda._wrapper")
    for name in _SERVED.split():
        yield name
        for module in pkgutil.walk_packages([str(Path(dropin.__file__).with_name(name))], f"{name}."):
            if "._" not in module.name or module.name.endswith("._C"):
                yield module.name


def _names():
    found = {"any3d.dropin.install_finder": _parameters(dropin.install_finder)}
    for name in [*MODULES, *_served_modules()]:
        module = importlib.import_module(name)
        is_package = hasattr(module, "__file__") and module.__file__.endswith("__init__.py")
        own = [
            key
            for key, v in vars(module).items()
            if _is_ours(v) and (is_package or v.__module__ == name or "gsplat" in name)
        ]
        for key in vars(module).get(
            "__all__", [key for key in own if not key.startswith("_") and _has_public_home(module, key)]
        ):
            found[f"{name}.{key}"] = _parameters(value := getattr(module, key))
            for owner in filter(_is_ours, value.__mro__ if inspect.isclass(value) else ()):
                members = [member for member in vars(owner) if not member.startswith("_") or member == "__call__"]
                found |= {f"{name}.{key}.{member}": _parameters(getattr(value, member, None)) for member in members}
    return found | {"any3d.runtime.Kernel": ""}  # programs get one from `Program.kernel`, and cannot make one


def _commands():
    found = {}

    def note(parser, words):
        (commands,) = (action for action in parser._actions if isinstance(action.choices, dict))
        for action in commands.choices[words[0]]._actions:
            for flag in action.option_strings or [action.dest]:
                found[f"any3d {words[0]} {flag}"] = " ".join(map(str, action.choices or ()))
        raise KeyboardInterrupt

    with mock.patch.object(argparse.ArgumentParser, "parse_args", note):
        for command in cli._COMMANDS.keys() - {"run"}:
            cli.main([command])
    return found | {f"any3d run {flag}": "" for flag in re.findall(r"--\w+", cli.run._USAGE)}


def _variables():
    texts = (path.read_text(encoding="utf-8") for path in Path(any3d.__file__).parent.rglob("*.py"))
    text = "".join(each for each in texts if "environ" in each)  # elsewhere such a name is a macro
    return dict.fromkeys(re.findall(r'"(ANY3D_[A-Z_]+)"', text), "")


def _library_ops():
    any3d.mesh.rasterize  # noqa: B018  (registers the ops)
    schemas = (schema for schema in torch._C._jit_get_all_schemas() if schema.name.startswith("any3d::"))
    # A SymInt takes every int.
    return {f"torch.ops.any3d.{schema.name[7:]}": str(schema).replace("SymInt", "int") for schema in schemas}


def surface():
    return {"names": _names(), "commands": _commands(), "variables": _variables(), "ops": _library_ops()}


if __name__ == "__main__":
    json.dump(surface(), sys.stdout, indent=0, sort_keys=True)
