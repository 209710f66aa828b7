"""Write api.md from the docstrings, and the table of served names. `make docs` runs this, and tests hold both to it."""

import ast
import importlib
import inspect
import re
import textwrap
from pathlib import Path

import any3d
from any3d.dropin.libraries import LIBRARIES

PAGE = Path(__file__).with_name("api.md")
_OPENING = """\
# API reference

`make docs` writes this page from the docstrings. These names are public, and keep working from release to release.
"""


def _heading(node, name):
    """The definition without its body."""
    if isinstance(node, ast.FunctionDef):
        arguments = re.sub(r"(: [^=]*)=", r"\1 = ", ast.unparse(node.args))
        line = f"{name}({arguments})" + (f" -> {ast.unparse(node.returns)}" if node.returns else "")
        return "\n".join(textwrap.wrap(re.sub(r"\(self(, )?", "(", line), 120, subsequent_indent="    "))
    start = [each for each in node.body if isinstance(each, ast.FunctionDef) and each.name == "__init__"]
    fields = [f"    {ast.unparse(each)}" for each in node.body if isinstance(each, ast.AnnAssign)]
    return _heading(start[0], name).removesuffix(" -> None") if start else "\n".join([name, *fields])


def _prose(docstring):
    """The indented sections of a docstring as Markdown."""
    text = re.sub(r"\n {8,}", " ", docstring or "")
    text = re.sub(r"(?m)^(Args|Returns|Raises):$", r"**\1**\n", text)
    return re.sub(r"(?m)^ {4}", "", re.sub(r"(?m)^ {4}([\w*]+(?:, \w+)*): ", r"- `\1`: ", text))


def _entry(node, name):
    yield f"```py\n{_heading(node, name)}\n```"
    yield _prose(ast.get_docstring(node))
    for each, after in zip(node.body, [*node.body[1:], None], strict=True) if isinstance(node, ast.ClassDef) else ():
        if isinstance(each, ast.AnnAssign) and isinstance(after, ast.Expr):
            yield f"`{each.target.id}`: {inspect.cleandoc(after.value.value)}"
        elif isinstance(each, ast.FunctionDef) and ast.get_docstring(each):
            if each.name == "__init__":
                yield _prose(ast.get_docstring(each))
            elif each.name == "__call__" or not each.name.startswith("_"):
                yield from _entry(each, f"{name}.{each.name}")


def page():
    parts = [_OPENING.rstrip()]
    for module in map(importlib.import_module, ["any3d", *(f"any3d.{family}" for family in any3d.FAMILIES)]):
        parts.append(f"## {module.__name__}")
        for name in module.__all__:
            if inspect.isfunction(value := getattr(module, name)) or inspect.isclass(value):
                parts += [f"### {name}", *_entry(ast.parse(inspect.getsource(value)).body[0], name)]
    return "\n\n".join(filter(None, parts)) + "\n"


def with_served_names(text):
    rows = [f"| `{each.name}` | {each.version} | {each.has} |\n".replace("|  |", "| |") for each in LIBRARIES.values()]
    return re.sub(r"(?m)(^\| `.*\n)+", "".join(rows), text, count=1)


if __name__ == "__main__":
    served = PAGE.with_name("compatibility.md")
    served.write_text(with_served_names(served.read_text(encoding="utf-8")), encoding="utf-8")
    PAGE.write_text(page(), encoding="utf-8")
