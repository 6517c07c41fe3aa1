"""Which of the core's terms a case is computed with."""

from functools import cache

from kcore._core.codes import Term
from kcore._inputs.pair import Pair
from kcore._plan.nodes import Leaf
from tests.support.cases import ON_ARRAYS


@cache
def leaves_of(case, d=14):
    plan = case.kernel(d)._plan(Pair.of(case.data(4, d), None))
    return [node for node in plan.nodes if isinstance(node, Leaf)]


def can_expand(case):
    """Whether it has a distance between the given rows that may come from dot products."""
    return case in ON_ARRAYS and any(
        leaf.term in (Term.SQUARED, Term.SCALED) and not leaf.is_exact and leaf.x.n_features >= 12
        for leaf in leaves_of(case)
    )
