"""Marks for the tests of things that some systems lack, and a wide type for exact values on all of them."""

import importlib
import os
import sys
from contextlib import contextmanager

import numpy as np
import pytest

HAS_LONG_DOUBLE = np.finfo(np.longdouble).nmant > 52
#: It has more digits than float64, and more range: squares of 1e300 don't overflow.
WIDE = np.longdouble if HAS_LONG_DOUBLE else importlib.import_module("numpy_quaddtype").QuadPrecDType()

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="this system has no /proc")
needs_cgroups = pytest.mark.skipif(sys.platform != "linux", reason="this system has no control groups")
needs_affinity = pytest.mark.skipif(sys.platform != "linux", reason="this system has no sched_setaffinity")
needs_long_double = pytest.mark.skipif(not HAS_LONG_DOUBLE, reason="NumPy's longdouble is float64 on this system")


def widened(values):
    return np.asarray(values, WIDE)[()]


def wide_product(A, B):
    """A @ B, for a matrix B. Where the wide type is emulated, its own product is wrong."""
    return (widened(A)[..., None] * widened(B)).sum(axis=-2)


@contextmanager
def or_out_of_range(is_extreme=True):
    """Without long double, an extreme value may be refused, or be warned of. It may never be another number."""
    try:
        yield
    except (ValueError, RuntimeWarning) as error:
        if HAS_LONG_DOUBLE or not is_extreme or not any(each in str(error) for each in ("no wider type", "not finite")):
            raise
