"""Each stored object opens, and gives the result that it gave when it was stored."""

import pickle

import pytest
from numpy.testing import assert_allclose

from tests.frozen.estimator_state import FOLDER, stored_objects

STORED = {
    (path.name, name): entry
    for path in sorted(FOLDER.glob("*.state.pickle"))
    for name, entry in pickle.loads(path.read_bytes()).items()
}


def test_every_object_is_stored():
    assert {name for _, name in STORED} == stored_objects().keys()


@pytest.mark.parametrize(("file", "name"), STORED)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_stored_object(file, name):
    (data, expected), (_, ask) = STORED[file, name], stored_objects()[name]
    assert_allclose(ask(pickle.loads(data)), expected, rtol=1e-9, atol=1e-9)
