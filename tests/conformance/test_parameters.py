"""Promise 5: kernels are values, which print, compare, copy and pickle."""

import copy
import io
import pickle

from numpy.testing import assert_array_equal

import kcore as kc
from tests.support.cases import ALL, each

PORTABLE = [case for case in ALL if case.portable]


@each([case for case in PORTABLE if not case.learns])
def test_repr_is_the_expression_that_builds_the_kernel(case):
    k, X = case.kernel(3), case.data(4, 3)
    rebuilt = eval(repr(k), dict(vars(kc)))
    assert rebuilt == k
    assert_array_equal(rebuilt(X), k(X))


@each(PORTABLE)
def test_kernels_compare_by_value(case):
    k = case.kernel(3)
    assert k == case.kernel(3)
    assert k != repr(k)
    assert [other.name for other in PORTABLE if k == other.kernel(3)] == [case.name]


@each(PORTABLE)
def test_copies_and_pickles_are_equal_and_work(case):
    k, X = case.kernel(3), case.data(4, 3)
    for twin in (copy.copy(k), copy.deepcopy(k), pickle.loads(pickle.dumps(k))):
        assert twin is not k
        assert twin == k
        assert_array_equal(twin(X), k(X))


@each(PORTABLE)
def test_a_pickle_names_public_classes_only(case):
    named = []

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.append((module, name))
            return super().find_class(module, name)

    k = case.kernel(3)
    k(case.data(4, 3))
    Recorder(io.BytesIO(pickle.dumps(k))).load()
    ours = [(module, name) for module, name in named if module.split(".")[0] == "kcore"]
    assert ours
    assert all(module == "kcore" and name in kc.__all__ for module, name in ours), ours


@each([case for case in PORTABLE if not case.learns])
def test_parameters_round_trip(case):
    k = case.kernel(3)
    assert k.set_params(**k.get_params(deep=False)) is k
    assert k == case.kernel(3)
