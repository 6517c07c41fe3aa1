"""Marks for the tests of things that some systems lack, and a wide type for exact values on all of them."""

import importlib
import os
import sys

import numpy as np
import pytest

HAS_LONG_DOUBLE = np.finfo(np.longdouble).nmant > 52
#: It has more digits than float64, and more range: squares of 1e300 don't overflow.
WIDE = np.longdouble if HAS_LONG_DOUBLE else importlib.import_module("numpy_quaddtype").QuadPrecDType()

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="this system has no /proc")
needs_affinity = pytest.mark.skipif(sys.platform != "linux", reason="this system has no sched_setaffinity")
needs_long_double = pytest.mark.skipif(not HAS_LONG_DOUBLE, reason="NumPy's longdouble is float64 on this system")


def widened(values):
    return np.asarray(values, WIDE)[()]
