"""A few cases that stand for all, where the others would only repeat the same code. A new case is weighed too."""

from functools import cache

import numpy as np
import pytest
from scipy import sparse

from kcore._core import dispatch
from tests.support import plans
from tests.support.accuracy import DTYPES
from tests.support.cases import ON_ARRAYS
from tests.support.terms import can_expand

USUAL_SET = dispatch.current()


def covering(cases, needs_of):
    """Enough of the cases to need all that any of them needs. Those with the smallest graphs are preferred."""
    needs, chosen, met = {case: needs_of(case) for case in cases}, [], set()
    for case in sorted(cases, key=_size):
        if not needs[case] <= met:
            chosen.append(case)
            met |= needs[case]
    for case in chosen[::-1]:
        if needs[case] <= set().union(*(needs[other] for other in chosen if other is not case)):
            chosen.remove(case)
    return [case for case in cases if case in chosen]


@cache
def _size(case):
    return len(plans.steps_of(case.kernel(14), case.data(4, 14)))


@cache
def code_of(case):
    """What it runs of the code that is compiled for each instruction set. Preparing the rows can run some too."""
    k, code = case.kernel(14), set()
    for dtype in DTYPES if case.make_data is None else [np.float64]:
        X = case.data(4, 14, dtype=dtype)
        code |= {(*part, dtype) for part in plans.code_run_by(k, X) | plans.readers_of(k, X)}
    return code | {("expansion", *part) for part in code if part[0] == "term" and can_expand(case)}


@cache
def reading_of(case):
    """How it reads dense and sparse rows. Terms count, since the core's loops read plain arrays as they are."""
    k, X, ways = case.kernel(4), case.data(4, 4), set()
    for form in (np.asarray, sparse.csr_array):
        ways |= {(form, way) for way in (*plans.readers_of(k, form(X)), *plans.terms_of(k, form(X)))}
    return ways


#: Between them, these read arrays in every way that any case does.
READERS = covering(ON_ARRAYS, reading_of)


def cases_on(instruction_set, cases):
    """All the cases on the usual instruction set. On another, enough to run all the compiled code that they run."""
    return cases if instruction_set == USUAL_SET else _covering_the_code(tuple(cases))


@cache
def _covering_the_code(cases):
    return covering(cases, code_of)


def on_each_set(cases, repeated=None):
    """Parametrise `case` and the instruction set. The other sets get those `repeated`, or else what `cases_on` says."""
    repeated = _covering_the_code(tuple(cases)) if repeated is None else repeated
    pairs = [
        pytest.param(case, name, id=f"{case.name}-{name}")
        for case in cases
        for name in dispatch.available()
        if name == USUAL_SET or case in repeated
    ]
    return pytest.mark.parametrize(("case", "instruction_set"), pairs, indirect=["instruction_set"])
