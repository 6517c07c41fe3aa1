"""What tests of the nearest rows share."""

import contextlib
from unittest import mock

import numpy as np

from kcore._bound import BoundKernel
from kcore._graph import precision
from kcore._run import nearest
from tests.support.platforms import WIDE


def first(keys, count, skips_own=False):
    """The columns of each row's least keys, with ties going to the lower one."""
    order = np.argsort(keys, axis=1, kind="stable")
    if skips_own:
        order = order[order != np.arange(len(order))[:, None]].reshape(len(order), -1)
    return order[:, :count]


def squared_distances(X, Y, weights=1):
    X, Y = np.asarray(X, WIDE), np.asarray(Y, WIDE)
    return np.array([(weights * (x - Y) ** 2).sum(axis=1) for x in X])


def earlier_nearest(k, X, count):
    """For each row with that many before it, the nearest of those."""
    rows = np.arange(count, len(X))
    return BoundKernel.of(k, X).search().nearest(count, nearest.Among(rows, limits=rows))


def dtypes_of_searches(monkeypatch):
    """A list, to which each later search adds the type that it works in."""
    dtypes = []

    def search(plan, *others, original=nearest._search):
        dtypes.append(precision.DTYPES[plan.precision])
        return original(plan, *others)

    monkeypatch.setattr(nearest, "_search", search)
    return dtypes


@contextlib.contextmanager
def route(name):
    """Searches inside must end by this route: "tree" even where that doesn't pay, or "scan"."""
    taken = []

    def by_tree(*arguments, original=nearest._by_tree):
        found = original(*arguments)
        taken.append("scan" if found is None else "tree")
        return found

    budget = 1e30 if name == "tree" else 0
    with mock.patch.multiple(nearest, _by_tree=by_tree, _tree_budget=lambda *arguments: budget):
        yield
    assert set(taken) == {name}
