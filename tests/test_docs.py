import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SAMPLES = [(page.name, code) for page in PAGES for code in re.findall(r"(?s)```python\n(.*?)```", page.read_text())]


@pytest.mark.parametrize(("page", "code"), SAMPLES, ids=[page for page, _ in SAMPLES])
def test_a_sample_runs_and_its_gradients_arrive(page, code):
    scope = {}
    exec(code, scope)
    leaves = [value for value in scope.values() if getattr(value, "requires_grad", False) and value.is_leaf]
    assert leaves and all(leaf.grad.abs().sum() > 0 for leaf in leaves)


def test_every_link_leads_to_a_file():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
