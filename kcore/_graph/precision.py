"""The narrowest type in which a node keeps the promised accuracy.

A plan runs in the widest type that any of its nodes asks for, and its result is rounded at the end.
"""

import numpy as np

SINGLE, DOUBLE, EXTENDED = range(3)
DTYPES = (np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.longdouble))
OF_TYPE_CHARACTER = {"f": SINGLE, "d": DOUBLE, "g": EXTENDED}
TOLERANCES = (1e-5, 1e-12, 1e-12)

#: The largest magnitudes for float32 and float64. A term multiplies at most three or five of them, and stays in range.
LIMITS = (1e10, 1e50)
#: A sum of squares below this may have lost digits to underflow.
FLOORS = (1e-28, 1e-280)


def for_magnitude(largest: float) -> int:
    return SINGLE if largest <= LIMITS[SINGLE] else DOUBLE if largest <= LIMITS[DOUBLE] else EXTENDED


def for_constant(value: float) -> int:
    """Like `for_magnitude`, but a tiny constant also needs float64, since it could underflow in float32."""
    size = abs(float(value))
    if size <= LIMITS[SINGLE]:
        return DOUBLE if 0 < size < 1e-30 else SINGLE
    return for_magnitude(size)


def magnitudes(values: np.ndarray) -> tuple[float, float]:
    """The largest and the smallest non-zero magnitude."""
    sizes = np.abs(values)
    return float(sizes.max(initial=0)), float(sizes.min(initial=np.inf, where=sizes > 0))


def for_constants(values: np.ndarray | float) -> int:
    if not isinstance(values, np.ndarray):
        return for_constant(values)
    largest, smallest = magnitudes(values)
    return max(for_constant(largest), for_constant(min(smallest, largest)))


def for_amplification(factor: float) -> int:
    """For an operation that multiplies its input's relative error by `factor`."""
    return SINGLE if factor <= 8 else DOUBLE if factor <= 1000 else EXTENDED
