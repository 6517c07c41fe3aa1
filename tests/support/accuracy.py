"""The accuracy promise, as an assertion."""

import warnings
from dataclasses import dataclass

import numpy as np

TOLERANCE = {np.float64: 1e-12, np.float32: 1e-5}
DTYPES = list(TOLERANCE)


@dataclass(frozen=True)
class Exact:
    """Exact values, and the error allowed on each."""

    value: np.ndarray
    allowed: np.ndarray
    dtype: type
    #: The least and the greatest result that pass. A large block takes them from the small matrix that it repeats.
    bounds: tuple | None = None

    def __post_init__(self):
        if self.bounds is None:
            with np.errstate(invalid="ignore", over="ignore"):
                bounds = tuple(self._saturate(self.value + sign * self.allowed) for sign in (-1, 1))
            object.__setattr__(self, "bounds", bounds)

    def __getitem__(self, index):
        return self._part(lambda array: array[index])

    def block(self, rows, columns):
        return self._part(lambda array: array.take(columns, axis=1).take(rows, axis=0))

    def _part(self, pick):
        return Exact(pick(self.value), pick(self.allowed), self.dtype, tuple(map(pick, self.bounds)))

    def check(self, result, label=""):
        """Assert that `result` is within the bound, and infinite just where the true value overflows."""
        assert result.dtype == self.dtype, label
        assert result.shape == self.value.shape, label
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

    def _saturate(self, values):
        return np.where(abs(values) > np.finfo(self.dtype).max, np.copysign(np.inf, values), values)


def exact(case, Z, dtype=np.float64):
    """What k(Z, Z) must be."""
    value = np.asarray(case.reference(Z, Z), dtype=np.longdouble)
    tolerance = TOLERANCE[dtype]
    with np.errstate(invalid="ignore", over="ignore"):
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
