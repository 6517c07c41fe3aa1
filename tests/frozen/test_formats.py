"""Pickles state their format."""

import pickle

import numpy as np
import pytest

import kcore as kc
from kcore import _migrations
from tests.frozen import snapshot
from tests.frozen.estimator_state import FOLDER, X

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def test_a_pickle_of_a_later_format_is_refused(monkeypatch):
    objects = {name: value for name, (value, _) in snapshot.stored_objects().items()}
    del objects["Definiteness"], objects["pairwise functions"]  # which are stored by name alone
    with monkeypatch.context() as later:
        later.setattr(_migrations, "FORMAT", _migrations.FORMAT + 1)
        pickles = list(map(pickle.dumps, objects.values()))
    for stored in pickles:
        with pytest.raises(ValueError, match="later release"):
            pickle.loads(stored)


def test_the_stamp_is_no_part_of_the_object():
    k = 2 * kc.RBF([1, 2]).on([0, 1])
    assert pickle.loads(pickle.dumps(k)) == k


def test_a_migrated_classifier_can_be_stored_again_and_refitted():
    stored, expected = pickle.loads((FOLDER / "version-2.state.pickle").read_bytes())["SVC-probability-2"]
    model = pickle.loads(pickle.dumps(pickle.loads(stored)))
    assert np.allclose(model.predict_proba(X + 1), expected)
    assert model.fit(X, np.arange(12) % 3).predict_proba(X).shape == (12, 3)
