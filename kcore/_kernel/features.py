"""Explicit feature maps: products of the features, built one degree at a time."""

import math

import numpy as np

from kcore._machine import require_memory

MAX_FEATURES = 10**7
MAX_DEGREE = 1000


def refuse_if_too_large(values: np.ndarray, log_width: float, kernel: object) -> None:
    if log_width > math.log(MAX_FEATURES) + 1e-9:
        raise ValueError(
            f"{kernel!r} has about 10^{log_width / math.log(10):.1f} features on {values.shape[1]} columns, and the "
            f"limit is {MAX_FEATURES:,}. Use the kernel matrix itself, or kcore.nystrom for approximate features."
        )
    # While the last degree is built, the previous degree's products and the new factors are in memory too.
    n_bytes = 3 * values.shape[0] * math.exp(log_width) * 8
    require_memory(n_bytes, f"Building the features of {kernel!r}", "Pass fewer rows at a time.")


def log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1) if k <= n else -math.inf


def monomials(z: np.ndarray, degree: int, repeats: bool) -> np.ndarray:
    """The products of `degree` columns, in lexical order.

    With repeats, each is weighted by the root of its multinomial coefficient, so that dot products are (z.z')^degree.
    """
    if degree > MAX_DEGREE:
        raise ValueError(f"a feature map's degree can be {MAX_DEGREE:,} at most, not {degree:,}")
    d, products = z.shape[1], np.ones((len(z), 1))
    last, run = np.array([0 if repeats else -1]), np.array([0])
    for level in range(1, degree + 1):
        first = last if repeats else last + 1
        counts = ((d if repeats else d - degree + level) - first).clip(min=0)
        parents = np.repeat(np.arange(len(last)), counts)
        factors = first[parents] + np.arange(len(parents)) - (np.cumsum(counts) - counts)[parents]
        last, run = factors, np.where(factors == last[parents], run[parents] + 1, 1)
        products = products[:, parents]
        products *= z[:, factors]
        if repeats:
            products *= np.sqrt(level / run)
    return products
