"""A function of two rows as a user would evaluate it without kcore."""

import numpy as np


def by_loop(function, X, Y=None, dtype=np.float64, **parameters):
    X, Y = (np.array(rows, dtype) for rows in (X, X if Y is None else Y))
    with np.errstate(all="ignore"):
        return np.array([[np.squeeze(function(x.copy(), y.copy(), **parameters)) for y in Y] for x in X], dtype)
