"""docs/api.md is complete and up to date."""

import textwrap
from dataclasses import dataclass

from docs.scripts import api
from tests.frozen.snapshot import public_signatures

ENTRIES = [entry for entries in api.sections().values() for entry in entries]


def test_page_is_current():
    assert api.PAGE.read_text(encoding="utf-8").splitlines() == api.page().splitlines(), "run `make docs`"


def test_every_public_name_is_listed_once():
    names = [entry.name for entry in ENTRIES]
    texts = {entry.name: f"{api.call_of(entry)} {entry.docstring}" for entry in ENTRIES}
    for name in set(public_signatures()) - set(names) - {"kcore.pairwise"}:  # which has a section
        owner, _, field = name.rpartition(".")
        assert field in texts.get(owner, ""), name
    assert len(set(names)) == len(names)
    assert "kcore.Gower.summary" in names
    assert not {"kcore.Gower.fit", "kcore.RBF.is_radial", "kcore.sklearn.KernelRidge.score"} & set(names)


def test_every_public_name_has_a_docstring():
    assert [entry.name for entry in ENTRIES if not entry.docstring] == []


def test_borrowed_docstrings_do_not_count():
    @dataclass
    class Generated:
        field: int

    class Inherited(api.Entry):
        pass

    assert api.Entry("", Generated).docstring == api.Entry("", Inherited).docstring == ""


def test_markdown():
    docstring = """\
        a * b * sum_i <x, y>, as
        ``f(*args)``.

        Parameters
        ----------
        a, b : float
            Two
            lines.
        c

        Returns
        -------
        array like `a`

        Examples
        --------
        >>> 2 * 3
        6"""
    assert list(api.markdown(textwrap.dedent(docstring))) == [
        r"a \* b \* sum_i \<x, y>, as `f(*args)`.",
        "**Parameters**",
        "- `a, b` (float): Two lines.\n- `c`",
        "**Returns**",
        "- array like `a`",
        "```pycon\n>>> 2 * 3\n6\n```",
    ]
