import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SAMPLES = {page.name: codes for page in PAGES if (codes := re.findall(r"(?s)```python\n(.*?)```", page.read_text()))}


@pytest.mark.parametrize("page", SAMPLES)
def test_a_pages_samples_run_and_assert_or_give_gradients(page):
    scope = {}
    for code in SAMPLES[page]:
        known = {*map(id, scope.values())}
        exec(code, scope)
        leaves = [v for v in scope.values() if id(v) not in known and getattr(v, "requires_grad", False) and v.is_leaf]
        assert "assert" in code or (leaves and all(leaf.grad.abs().sum() > 0 for leaf in leaves))


def test_every_link_leads_to_a_file():
    links = [
        (page, link)
        for page in [*PAGES, ROOT / "CONTRIBUTING.md"]
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    ]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_api_reference_follows_the_docstrings():
    writer = runpy.run_path(ROOT / "docs/write_api.py")
    assert writer["PAGE"].read_text(encoding="utf-8") == writer["page"](), "run 'make docs'"
