"""The ways to multiply in nearly linear time, on inputs that are too small to take them by themselves."""

from contextlib import ExitStack, contextmanager
from unittest import mock

from kcore._bound import kernel
from kcore._run.products import AllTiles, OnSupport, by_summands
from kcore._run.products.by_sorting import Sweeps
from kcore._run.products.demand import Cost
from kcore._run.products.multipole import costs, interactions
from kcore._run.products.multipole.product import Multipole
from tests.support.spies import spy

WAYS = {"sorting": Sweeps, "multipoles": Multipole, "support": OnSupport, "tiles": AllTiles}


@contextmanager
def as_if_large():
    """Visiting all pairs then seems slow, and setting up seems free."""
    usual = by_summands._cost_of_tiles
    with (
        mock.patch.multiple(
            by_summands,
            _FEW_PAIRS=1 / 8,
            _PER_SEARCHED_ROW=1e15,
            _cost_of_tiles=lambda plan: Cost(fixed=1e12 * usual(plan).fixed),
        ),
        mock.patch.multiple(costs, PER_LEVEL=0, SERIAL=0),
        mock.patch.object(kernel, "_MANY_PAIRS", 0),
        mock.patch.object(interactions, "_PER_OFFSET", 0),
    ):
        yield


@contextmanager
def watching():
    """Gives a set that, after the block, has the names of the ways that were taken."""
    taken = set()
    with ExitStack() as stack:
        spies = {name: stack.enter_context(spy(way, "multiply")) for name, way in WAYS.items()}
        yield taken
    taken.update(name for name, each in spies.items() if each.called)
    if "tiles" in taken:  # the support is asked first, and may decline
        taken.discard("support")


def product(operator, factor, *ways):
    with watching() as taken:
        found = operator @ factor
    assert taken == set(ways)
    return found
