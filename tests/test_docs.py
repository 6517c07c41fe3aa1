"""Every code block of the manual runs, page by page, and so does every example. Every link leads somewhere."""

import re
import subprocess
import sys
import textwrap

import pytest

from tests.support.manual import PAGES, ROOT, blocks, prose


def run(arguments, folder):
    # A process of its own, as a reader would have: pages change global settings and write files.
    strict = ["-W", "error::UserWarning", "-W", "error::RuntimeWarning"]
    done = subprocess.run([sys.executable, *strict, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(autouse=True)
def _environment(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def each(paths):
    return pytest.mark.parametrize("path", list(paths), ids=lambda path: path.name)


def code_of(page):
    return "\n".join(textwrap.dedent(text) for language, text in blocks(page) if language == "python")


@each(filter(code_of, PAGES))
def test_page(path, tmp_path):
    run(["-c", code_of(path)], tmp_path)


@each(sorted(ROOT.glob("examples/*.py")))
def test_example(path, tmp_path):
    run([path], tmp_path)


@each(PAGES)
def test_no_block_escapes_by_its_label(path):
    # The reference's examples are the package's doctests.
    known = {"pycon", "text"} if path.name == "api.md" else {"python", "sh", "text"}
    assert {language for language, _ in blocks(path)} <= known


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
