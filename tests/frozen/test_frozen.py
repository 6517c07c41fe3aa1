"""Programs and pickles from earlier releases keep working."""

import pickle

import pytest
from numpy.testing import assert_allclose

from tests.frozen import snapshot

SIGNATURES, PICKLES = snapshot.load()


def test_old_calls_still_bind():
    current = snapshot.public_signatures()
    assert current.keys() == SIGNATURES.keys(), "run `python -m tests.frozen.snapshot` after adding a name"
    for name, old in SIGNATURES.items():
        positional = [parameter for parameter in old if "POSITIONAL" in parameter[1]]
        assert current[name][: len(positional)] == positional, name
        assert all(parameter in current[name] for parameter in old), name
        assert all(parameter[2] is not None for parameter in current[name] if parameter not in old), name


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_old_pickles_give_the_same_results():
    current = snapshot.stored_objects()
    assert current.keys() == PICKLES.keys(), "run `python -m tests.frozen.snapshot` after adding a case"
    for name, (stored, result) in PICKLES.items():
        ask = current[name][1]
        assert_allclose(ask(pickle.loads(stored)), result, rtol=1e-10, atol=1e-11, err_msg=name)
