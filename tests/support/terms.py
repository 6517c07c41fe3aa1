"""Which of the core's terms a case is computed with."""

from functools import cache

from tests.support import plans
from tests.support.cases import ON_ARRAYS


@cache
def leaves_of(case, d=14):
    """Each with its number of features."""
    return [(leaf, x.n_features) for leaf, x in plans.leaves_of(case.kernel(d), case.data(4, d))]


def can_expand(case):
    """Whether it has a distance between the given rows that may come from dot products."""
    return case in ON_ARRAYS and any(
        leaf.term.name in ("SQUARED", "SCALED") and not leaf.is_exact and n_features >= 12
        for leaf, n_features in leaves_of(case)
    )
