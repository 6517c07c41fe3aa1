"""Marks for the tests of things that some systems lack."""

import os
import sys

import numpy as np
import pytest

HAS_LONG_DOUBLE = np.finfo(np.longdouble).nmant > 52

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="this system has no /proc")
needs_affinity = pytest.mark.skipif(sys.platform != "linux", reason="this system has no sched_setaffinity")
needs_long_double = pytest.mark.skipif(not HAS_LONG_DOUBLE, reason="NumPy's longdouble is float64 on this system")
