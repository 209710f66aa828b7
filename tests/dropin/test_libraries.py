"""What holds for every row of the table of served libraries."""

import importlib
import importlib.util
import re
from pathlib import Path

import pytest

from any3d.dropin import trials
from any3d.dropin.libraries import LIBRARIES

ROOT = Path(__file__).parents[2]
WHOLE = [library for library in LIBRARIES.values() if Path(library.folder).is_dir()]


def test_each_folder_has_a_row_and_each_row_a_folder():
    folders = {path.parent.name for path in (ROOT / "src/any3d/dropin").glob("*/__init__.py")}
    assert {name.removesuffix("_parts") for name in folders} == set(LIBRARIES)
    assert all(callable(getattr(trials, name)) for name, library in LIBRARIES.items() if library.tried)


def test_the_docs_show_the_table():
    page = (ROOT / "docs/compatibility.md").read_text()
    rows = [f"| `{each.name}` | {each.version} | {each.has} |".replace("|  |", "| |") for each in LIBRARIES.values()]
    assert "\n".join(rows) in page


@pytest.mark.parametrize("library", WHOLE, ids=lambda library: library.name)
@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("import {0}; {0}.nowhere", AttributeError),
        ("import {0}.nowhere", ModuleNotFoundError),
        ("import {0}.nowhere.deeper", ModuleNotFoundError),
        ("from {0} import nowhere", ImportError),
        ("from {0}.nowhere import deeper", ModuleNotFoundError),
        ("import importlib; importlib.import_module('{0}.nowhere')", ModuleNotFoundError),
    ],
)
def test_one_error_reports_a_missing_name(library, statement, error):
    for module in {library.name, *library.modules}:
        message = f"any3d serves only part of {library.name}, and has no {module}.nowhere. It has {library.has}"
        with pytest.raises(error, match=re.escape(message)):
            exec(statement.format(module), {})


@pytest.mark.parametrize("library", WHOLE, ids=lambda library: library.name)
def test_a_probe_for_a_missing_name_answers_no(library):
    package = importlib.import_module(library.name)
    assert not hasattr(package, "nowhere") and importlib.util.find_spec(f"{library.name}.nowhere") is None
    exec(f"from {library.modules[0]} import *", {})
