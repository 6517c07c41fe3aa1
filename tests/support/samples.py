"""Seeded arrays, most of them chosen to break a careless kernel. Rows 2i and 2i + 1 are often related."""

from functools import cache

import numpy as np


def _pick(dtype, double, single):
    return double if dtype == np.float64 else single


def normal(rng, Z, dtype):
    return Z


def far_from_origin(rng, Z, dtype):
    return Z + _pick(dtype, 1.7e9, 3e4) * rng.choice([-1, 1], Z.shape[1])


def distant_clusters(rng, Z, dtype):
    """No single centre is near all rows; the nearer clusters are where an error bound is tight."""
    centres = rng.normal(size=(4, Z.shape[1])) * [[0], [30], [1e3], [_pick(dtype, 1e8, 1e5)]]
    return Z + centres[np.arange(len(Z)) // 2 % 4]


def near_duplicates(rng, Z, dtype):
    odd = Z[1::2]
    odd[:] = Z[0::2][: len(odd)] + odd * 10 ** rng.uniform(_pick(dtype, -16, -8), -1, (len(odd), 1))
    return Z


def duplicates(rng, Z, dtype):
    return (5 * Z)[rng.integers(min(5, len(Z)), size=len(Z))]


def zeros(rng, Z, dtype):
    Z = Z * (rng.random(Z.shape) < 0.3)  # leaves zeros of both signs
    Z[:1] = 0
    return Z


def huge(rng, Z, dtype):
    """Squares overflow."""
    return duplicates(rng, Z, dtype) * _pick(dtype, 1e160, 1e20)


def tiny(rng, Z, dtype):
    """Squares underflow."""
    return Z * _pick(dtype, 1e-160, 1e-23)


def mixed_magnitudes(rng, Z, dtype):
    exponents = _pick(dtype, [-300, -160, 0, 0, 0, 160, 300], [-30, -20, 0, 0, 0, 20, 30])
    return Z * 10.0 ** rng.choice(exponents, (len(Z), 1))


def one_huge_feature(rng, Z, dtype):
    Z[:, 0] = _pick(dtype, 1e300, 1e30) * rng.choice([-1, 1], len(Z))
    return Z


def ends_of_the_range(rng, Z, dtype):
    """Sums and differences overflow, and so do reciprocals."""
    info = np.finfo(dtype)
    ends = np.array([info.max, info.max / 1.5, 1, info.tiny, 3 * info.smallest_subnormal, 0], np.float64)
    return np.sign(Z) * rng.choice(ends, Z.shape)


KINDS = {
    kind.__name__: kind
    for kind in (
        normal,
        far_from_origin,
        distant_clusters,
        near_duplicates,
        duplicates,
        zeros,
        huge,
        tiny,
        mixed_magnitudes,
        one_huge_feature,
        ends_of_the_range,
    )
}
#: In float64, these take steps beyond its range.
EXTREME_KINDS = {"huge", "tiny", "mixed_magnitudes", "one_huge_feature", "ends_of_the_range"}


@cache
def sample(kind, n, d, dtype=np.float64):
    """An n x d array of one of the KINDS; read-only, because tests share it."""
    rng = np.random.default_rng([n, d])
    # Rows differ in spread, so that distances cover the whole of a kernel's profile.
    Z = rng.normal(size=(n, d)) * rng.uniform(0.1, 1.3, (n, 1))
    Z = KINDS[kind](rng, Z, dtype).astype(dtype)
    Z.flags.writeable = False
    return Z
