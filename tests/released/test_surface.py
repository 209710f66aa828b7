"""A program written against a release keeps working. Each JSON file here is what surface.py printed at one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
RELEASES = {path.stem: json.loads(path.read_text()) for path in HERE.glob("*.json")}


def surface_after(change):
    code = f"import json, sys, any3d; {change}; from released.surface import surface; json.dump(surface(), sys.stdout)"
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(HERE.parent), os.environ.get("PYTHONPATH", "")])}
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=env)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def takes_every_call(old, new):
    """Parameters keep their places, names and defaults. They may gain a default, and new ones must have one."""
    old, new = (dict(word.partition("=")[::2] for word in words.split()) for words in (old, new))
    old_places, new_places = ([*words][: [*(name[0] for name in words), "*"].index("*")] for words in (old, new))
    return (
        new_places[: len(old_places)] == old_places
        and all(name == "*" or (name in new and default in ("", new[name])) for name, default in old.items())
        and all(default or name in old or name[0] == "*" for name, default in new.items())
    )


def breaks(released, now):
    rules = {"names": takes_every_call, "commands": lambda old, new: set(old.split()) <= set(new.split()) or not new}
    return sorted(
        name
        for kind, entries in released.items()
        for name, old in entries.items()
        if name not in now[kind] or not rules.get(kind, str.__eq__)(old, now[kind][name])
    )


def test_all_that_was_released_is_still_there():
    now = surface_after("pass")
    assert RELEASES and {name: breaks(released, now) for name, released in RELEASES.items()} == {
        name: [] for name in RELEASES
    }


def test_planted_changes_are_found():
    now = surface_after(
        "any3d.splat.__all__.remove('blend'); any3d.mesh.texture.__defaults__ = (None,) * 6; "
        "import any3d.cli.render as render; render.configure = lambda parser: None"
    )
    assert {"any3d.splat.blend", "any3d.mesh.texture", "any3d render --size"} <= set(breaks(RELEASES["0e4bbd3"], now))


@pytest.mark.parametrize(
    ("new", "is_kept"),
    [
        ("a b=1 c=2 * d=3", True),
        ("a=0 b=1 d=3", True),
        ("b=1 a=0 * d=3", False),
        ("a b=2 * d=3", False),
        ("a * b=1 d=3", False),
        ("a b=1 * d=3 e", False),
        ("x b=1 * d=3", False),
        ("a b=1", False),
    ],
)
def test_which_changes_of_a_signature_break_a_caller(new, is_kept):
    assert takes_every_call("a b=1 * d=3", new) == is_kept


def test_modules_that_moved_are_importable_under_their_released_names():
    from any3d.geometry.rasterize_fragments import Fragments

    from any3d import geometry, soft

    assert Fragments is soft.Fragments and geometry.rasterize_fragments is soft.rasterize_fragments
