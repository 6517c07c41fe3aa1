"""The cases that stand for the others leave no part of the core, and no way of reading input, unchecked."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kcore as kc
from kcore._core import dispatch
from kcore._graph.codes import Op
from kcore._graph.terms import TERMS
from tests.core.test_edges import FORMULAS as OTHER_TERMS
from tests.core.test_vector_math import FUNCTIONS as VECTOR_MATH
from tests.support.cases import ALL, ON_ARRAYS
from tests.support.plain_loop import by_loop
from tests.support.plans import code_run_by
from tests.support.representatives import READERS, cases_on, code_of, reading_of
from tests.support.samples import sample

#: A function for each operation that no case has.
OTHER_OPERATIONS = {
    "ABS": lambda x, y: abs(x @ y),
    "MINIMUM": lambda x, y: np.minimum(x @ y, x[0] + y[0]),
    "MAXIMUM": lambda x, y: np.maximum(x @ y, x[0] + y[0]),
    "SINE": lambda x, y: np.sin(x @ y),
    "ANGLE": lambda x, y: np.arctan2(x @ y, x[0] + y[0]),
    "UFUNC": lambda x, y: 1.0 * (np.exp(x @ y) > 1.5),
}


def union(needs_of, cases):
    return set().union(*map(needs_of, cases))


@pytest.mark.parametrize("name", dispatch.available())
def test_each_instruction_set_meets_every_term_and_operation(name):
    cases = cases_on(name, ALL)
    assert union(code_of, cases) == union(code_of, ALL)
    assert name != dispatch.current() or cases == ALL
    met = {part[:2] for part in union(code_of, cases)}
    assert {term for term in TERMS if ("term", term.name) not in met} <= OTHER_TERMS.keys()
    elsewhere = {*OTHER_OPERATIONS, *map(str.upper, VECTOR_MATH)}
    assert {op.name for op in Op if ("operation", op.name) not in met} <= elsewhere


@pytest.mark.parametrize("name", OTHER_OPERATIONS)
def test_the_other_operations(name, instruction_set):
    function, X = OTHER_OPERATIONS[name], sample("normal", 53, 3)
    assert ("operation", name) in {part[:2] for part in code_run_by(kc.Formula(function), X)}
    assert_allclose(kc.Formula(function)(X[:11], X), by_loop(function, X[:11], X), rtol=1e-12, atol=1e-12)


def test_every_way_of_reading_input_has_a_case():
    assert union(reading_of, READERS) == union(reading_of, ON_ARRAYS)
    # These are known to read in ways of their own, so the rule must tell them from the others.
    assert {"Tanimoto", "Tanimoto-packed", "Formula-by-row"} <= {case.name for case in READERS}
