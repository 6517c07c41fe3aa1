"""What a normal distribution of the latent field says of a class or a count."""

import numpy as np
from scipy import special

#: The logistic function as a sum of error functions (Williams and Barber 1998), with scikit-learn's figures.
_SCALES = np.array([0.41, 0.4, 0.37, 0.44, 0.39])
_WEIGHTS = np.array([-1854.8214151, 3516.89893646, 221.29346712, 128.12323805, -2010.49422654])
_TAIL = 1e-9  # the sum falls far faster than the logistic function, which takes over below this
_MAX_RATE = 1e18  # NumPy draws from none above this, where a count is within 1e-9 of its rate


def probabilities(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Those of the two classes, in two columns."""
    sizes = np.abs(means)
    each = special.erfc(sizes[:, None] * _SCALES / np.sqrt(1 + 2 * variances[:, None] * _SCALES**2))
    tails = special.expit(-sizes / np.sqrt(1 + np.pi / 8 * variances))
    lesser = np.einsum("ik,k->i", each, _WEIGHTS / _WEIGHTS.sum() / 2) + (1 - 2 * tails) * tails / (1 + tails / _TAIL)
    lesser = np.where(sizes > 0, lesser.clip(0, np.nextafter(0.5 - 1e-16, 0)), 0.5)[:, None]
    return np.where((means > 0)[:, None] == [True, False], lesser, 1 - lesser)


def rates(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    return np.exp(means + variances / 2)


def drawn_counts(rates: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    return np.where(rates < _MAX_RATE, rng.poisson(np.minimum(rates, _MAX_RATE)), rates)


def spread_of_rates(rates: np.ndarray, spread: np.ndarray, is_counted: bool) -> np.ndarray:
    """From the field's variances or covariance. A count varies by its rate besides."""
    if spread.ndim == 1:
        return rates**2 * np.expm1(spread) + is_counted * rates
    return np.outer(rates, rates) * np.expm1(spread) + is_counted * np.diag(rates)


def slopes_of_variances(
    rates: np.ndarray, of_rates: np.ndarray, variances: np.ndarray, of_variances: np.ndarray, is_counted: bool
) -> np.ndarray:
    """The gradient of `spread_of_rates`, from those of its arguments."""
    on_rates, on_variances = 2 * rates * np.expm1(variances) + is_counted, rates**2 * np.exp(variances)
    return on_rates[:, None] * of_rates + on_variances[:, None] * of_variances
