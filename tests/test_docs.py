"""Every code block of the manual runs, page by page, and so does every example. Every link leads somewhere."""

import re
import textwrap

import pytest

from tests.support.forked import run_forked
from tests.support.manual import PAGES, ROOT, blocks, prose
from tests.support.process import run_python

# Each runs in a process of its own, since pages change global settings and write files.
STRICTLY = """\
import os, runpy, sys, warnings
os.environ["MPLBACKEND"] = "agg"
warnings.simplefilter("error", UserWarning)
warnings.simplefilter("error", RuntimeWarning)
"""


def each(paths):
    return pytest.mark.parametrize("path", list(paths), ids=lambda path: path.name)


def code_of(page):
    return "\n".join(textwrap.dedent(text) for language, text in blocks(page) if language == "python")


@each(filter(code_of, PAGES))
def test_page(path):
    # These two must also work where neither pandas nor scikit-learn has been imported.
    run = run_python if path.name in ("calling.md", "sparse.md") else run_forked
    run(f"{STRICTLY}exec({code_of(path)!r}, {{'__name__': '__main__'}})")


@each(sorted(ROOT.glob("examples/*.py")))
def test_example(path):
    # The demo's pauses only steady the times that it prints.
    hurry = "import time; time.sleep = lambda seconds: None; " if path.name == "demo.py" else ""
    run_forked(f"{STRICTLY}{hurry}sys.argv = [{str(path)!r}]; runpy.run_path(sys.argv[0], run_name='__main__')")


@each(PAGES)
def test_no_block_escapes_by_its_label(path):
    # The README's commands are what CI runs, and the architecture has a diagram and two lines of the core's source.
    others = {"README.md": {"sh"}, "architecture.md": {"text"}}.get(path.name, set())
    assert {language for language, _ in blocks(path)} <= {"python"} | others


def test_each_guide_opens_with_an_example_and_ends_with_its_limits():
    guides = re.findall(r"\| \[[^]]*]\((docs/.*?)\) \|", prose(ROOT / "README.md"))
    assert len(guides) >= 10
    for guide in guides:
        assert "```python" in (ROOT / guide).read_text(encoding="utf-8").partition("\n## ")[0], guide
        assert re.findall(r"^## (.*)", prose(ROOT / guide), re.M)[-1] == "Limits" or "recipes" in guide, guide


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def resolves(page, link):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    return target.exists() and (not anchor or anchors(target).count(anchor) == 1)


@each(PAGES)
def test_links_resolve(path):
    links = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(path)))
    assert [link for link in links if "://" not in link and not resolves(path, link)] == []
