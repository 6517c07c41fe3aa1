"""The accuracy promise, as an assertion."""

import warnings
from functools import cached_property

import numpy as np

from tests.support.platforms import HAS_LONG_DOUBLE, WIDE, or_out_of_range

TOLERANCE = {np.float64: 1e-12, np.float32: 1e-5}
DTYPES = list(TOLERANCE)


class Exact:
    """Exact values, and the error allowed on each."""

    def __init__(self, value, allowed, dtype):
        self.value, self.allowed, self.dtype = value, allowed, dtype
        with np.errstate(invalid="ignore", over="ignore"):
            #: The least and the greatest result that pass. In the result's own type, they are quick to compare.
            self.bounds = tuple(self._rounded(value + sign * allowed, inwards=-sign) for sign in (-1, 1))

    def __getitem__(self, index):
        return _Part(self, lambda array: array[index])

    def block(self, rows, columns):
        return _Part(self, lambda array: array.take(columns, axis=1).take(rows, axis=0))

    def check(self, result, label=""):
        """Assert that `result` is within the bound, and infinite just where the true value overflows."""
        assert result.dtype == self.dtype, label
        assert result.shape == self.bounds[0].shape, label
        good = (self.bounds[0] <= result) & (result <= self.bounds[1])
        if good.all():
            return
        # Where even the reference's range runs out, all that is left of the promise is "no NaN".
        good |= np.isinf(self.allowed) & ~np.isnan(result)
        if not good.all():
            at = tuple(int(i) for i in np.argwhere(~good)[0])
            raise AssertionError(
                f"{label} {result.dtype}: {np.sum(~good)} of {good.size} entries are wrong; at {at}, "
                f"{result[at]!r} should be within {self.allowed[at]!s} of {self.value[at]!s}"
            )

    def check_call(self, method, *args, at=..., is_extreme=False, label=""):
        """Check `method(*args)[at]`. Without long double, an extreme call may be refused, or warn of some entries."""
        if HAS_LONG_DOUBLE or not is_extreme:
            return self.check(evaluate(method, *args)[at], label)
        with or_out_of_range(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", RuntimeWarning)
            result = method(*args)[at]
            is_checked = np.isfinite(result) | (not caught)
            self[is_checked].check(result[is_checked], label)

    def _rounded(self, bound, inwards):
        """It passes just the same results as the bound itself. One beyond the type's range becomes infinite."""
        bound = np.where(abs(bound) > np.finfo(self.dtype).max, np.copysign(np.inf, bound), bound)
        near = bound.astype(self.dtype)
        is_outside = near < bound if inwards > 0 else near > bound
        return np.where(is_outside, np.nextafter(near, self.dtype(inwards * np.inf)), near)


class _Part(Exact):
    """Entries picked from another. A large block repeats a small matrix, and seldom needs more than its bounds."""

    def __init__(self, whole, pick):
        self.whole, self.pick, self.dtype, self.bounds = whole, pick, whole.dtype, tuple(map(pick, whole.bounds))

    @cached_property
    def value(self):
        return self.pick(self.whole.value)

    @cached_property
    def allowed(self):
        return self.pick(self.whole.allowed)


def exact(case, Z, dtype=np.float64):
    """What k(Z, Z) must be."""
    tolerance = TOLERANCE[dtype]
    with np.errstate(invalid="ignore", over="ignore"):
        value = np.asarray(case.reference(Z, Z), dtype=WIDE)
        if case.error_bound is not None:
            return Exact(value, case.error_bound(Z, tolerance), dtype)
        norms = np.sqrt(abs(np.diag(value)))
        return Exact(value, tolerance * np.fmax(np.fmax(1, abs(value)), np.outer(norms, norms)), dtype)


def with_noise(case, Z, expected):
    """What k(Z) must be, given what k(Z, Z) must be."""
    if case.noise is None:
        return expected
    noise = np.diag(np.broadcast_to(case.noise(Z), len(expected.value)))
    allowed = np.maximum(expected.allowed, TOLERANCE[expected.dtype] * noise)
    return Exact(expected.value + noise, allowed, expected.dtype)


def evaluate(method, *args):
    """Call a kernel, and assert that it gives no NaN and warns just when its result overflows."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        result = method(*args)
    assert not np.isnan(result).any(), "finite input gave NaN"
    if np.isinf(result).any():
        assert caught, "the result overflowed without a RuntimeWarning"
    else:
        assert not caught, f"a finite result warned: {caught[0].message}"
    return result
