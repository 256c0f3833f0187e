"""Every Python sample in the docs runs, every link resolves, and the API reference is current."""

import re
import runpy
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

import pytest

import asm
import tracker

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted(
    [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("models/*.md"), *ROOT.glob("demo/*.md")]
)


@cache
def read_page(page):
    return page.read_text(encoding="utf-8")


def extract_samples(page):
    return re.findall(r"^```python\n(.*?)^```", read_page(page), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [*filter(extract_samples, PAGES)], ids=lambda page: str(page.relative_to(ROOT))
)
def test_python_samples_run(page, sample_directory, monkeypatch):
    monkeypatch.chdir(sample_directory)
    monkeypatch.setitem(sys.modules, "sample", module := ModuleType("sample"))
    for sample in extract_samples(page):
        exec(compile(sample, str(page), "exec"), vars(module))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", read_page(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", read_page(target), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", name.lower()).replace(" ", "-") for name in headings}


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(str(ROOT / "docs/generate_api.py"))


def test_api_reference_is_current(generator):
    assert read_page(ROOT / "docs/api.md") == generator["generate_page"](), "run python docs/generate_api.py"


@pytest.mark.parametrize("package", [asm, tracker])
def test_every_exported_name_has_a_docstring(generator, package):
    assert [name for name in package.__all__ if not generator["get_docstring"](getattr(package, name))] == []
