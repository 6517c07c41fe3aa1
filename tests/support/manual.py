"""Reading the manual's Markdown."""

import re
from pathlib import Path

import kcore as kc

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
#: What `from kcore import *` gives.
KCORE = {name: getattr(kc, name) for name in kc.__all__}

_FENCED = re.compile(r"^ *```(.*?)\n(.*?)^ *```", re.S | re.M)


def blocks(page):
    """The language and the text of each fenced block."""
    return _FENCED.findall(page.read_text(encoding="utf-8"))


def prose(page):
    return _FENCED.sub("", page.read_text(encoding="utf-8"))


def table(page, heading):
    """The cells, row by row, of the table that follows a heading of a page in docs/."""
    section = prose(ROOT / "docs" / page).split(f"# {heading}\n")[1].split("\n#")[0]
    lines = [line for line in section.splitlines() if line.startswith("|")][2:]
    assert lines, f"no table under {heading}"
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]


def code(cell):
    """The first code span of a cell."""
    return cell.split("`")[1]
