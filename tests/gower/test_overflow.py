"""The NaN of rows that share no column doesn't hide another part's overflow."""

import numpy as np
import pytest

import kcore as kc


@pytest.mark.parametrize("size", [1, 1e200])
@pytest.mark.parametrize(
    "sink", [lambda k, X: k(X), lambda k, X: list(k.blocks(X)), lambda k, X: k.sparse(X, threshold=0)]
)
def test_each_cause_has_its_warning(sink, size):
    table = {"a": [1, np.nan, 2], "b": [np.nan, 1, 2], "c": [1, 1, size]}
    with pytest.warns(RuntimeWarning) as caught:
        sink(kc.Gower(missing="skip").on(["a", "b"]) + kc.Linear().on("c"), table)
    messages = [str(each.message) for each in caught]
    assert "share no column" in messages[0]
    assert ["overflow" in message for message in messages[1:]] == [True] * (size > 1)
