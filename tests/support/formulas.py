"""The vector kernels, straight from their formulas, in extended precision.

Each function takes wide arrays that broadcast against each other, with the features on the last
axis. The wider exponent matters as much as the extra digits: squares of 1e300 don't overflow.
"""

import numpy as np

from tests.support.platforms import WIDE, wide_product, widened

PI = 4 * np.arctan(widened(1))


def gram(formula, X, Y, **params):
    """The matrix of `formula` over all pairs of rows."""
    x = np.asarray(X, dtype=WIDE)[:, None, :]
    y = np.asarray(Y, dtype=WIDE)[None, :, :]
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        return formula(x, y, **params)


def _gamma(gamma, x):
    return 1 / widened(x.shape[-1]) if gamma is None else widened(gamma)


def _norm(v):
    return np.sqrt((v * v).sum(-1))


def _ratio(top, bottom):
    """top / bottom, with 0/0 = 0."""
    return top / np.where(bottom == 0, 1, bottom)


def _hat(s):
    return np.maximum(1 - s, 0)


def linear(x, y, A=None):
    if A is not None:
        x = wide_product(x, A) if np.ndim(A) == 2 else x * widened(A)
    return (x * y).sum(-1)


def polynomial(x, y, degree=3, gamma=None, coef0=1, nudge=0):
    """`nudge` moves x.y by that fraction of |x||y|, which is how this kernel's accuracy is stated."""
    return (_gamma(gamma, x) * (linear(x, y) + nudge * _norm(x) * _norm(y)) + coef0) ** degree


def tanh(x, y, gamma=None, coef0=-1, nudge=0):
    return np.tanh(polynomial(x, y, 1, gamma, coef0, nudge))


def rbf(x, y, gamma=None, beta=2):
    return np.exp(-(_gamma(gamma, x) * abs(x - y) ** beta).sum(-1))


def powered_exponential(x, y, gamma=None, beta=1):
    return np.exp(-_gamma(gamma, x) * _norm(x - y) ** beta)


def matern(x, y, nu=1.5, length_scale=1):
    z = np.sqrt(2 * widened(nu)) * _norm((x - y) / widened(length_scale))
    closed_forms = {0.5: 1, 1.5: 1 + z, 2.5: 1 + z + z * z / 3}
    return closed_forms[nu] * np.exp(-z) if nu in closed_forms else bessel_profile(z, nu)


def bessel_profile(z, nu):
    """2^(1-nu) z^nu K_nu(z) / Gamma(nu), as the mean of exp(-z^2 / 4u) over u ~ Gamma(nu).

    The trapezoid rule in log u converges geometrically, and is far quicker than mpmath's Bessel function.
    """
    width = 1 / np.sqrt(max(nu, 1))
    t = widened(np.arange(-np.ceil((40 / nu / width + 9) * 4), 37)) * width / 4
    weights = np.exp(nu * (t - np.expm1(t)))
    t, weights = t[weights > 1e-20], weights[weights > 1e-20]
    distinct, position = np.unique(z, return_inverse=True)
    terms = np.exp(-(distinct[:, None] ** 2) / (4 * widened(nu) * np.exp(t))) * weights
    return (terms.sum(axis=1) / weights.sum())[position].reshape(np.shape(z))


def rational_quadratic(x, y, a=1, alpha=1, beta=2):
    return np.exp(-alpha * np.log1p(_norm(x - y) ** beta / a))


def periodic(x, y, period=1, length_scale=1):
    period = widened(period)
    turns = (np.fmod(x, period) - np.fmod(y, period)) / period  # fmod is exact
    return np.exp(-2 * (np.sin(PI * turns) ** 2).sum(-1) / widened(length_scale) ** 2)


def anova(x, y, gamma=None, degree=1):
    return np.exp(-_gamma(gamma, x) * (x - y) ** 2).sum(-1) ** degree


def canberra(x, y, gamma=1):
    return 1 - (widened(gamma) * _ratio(abs(x - y), abs(x) + abs(y))).mean(-1)


def truncated(x, y, radius=1):
    return _hat(abs(x - y) / widened(radius)).mean(-1)


def truncated_product(x, y, radius=1):
    return _hat(abs(x - y) / widened(radius)).prod(-1)


def triangular(x, y, radius=1):
    return _hat(_norm((x - y) / widened(radius)))


def askey(x, y, radius=1, nu=None):
    return triangular(x, y, radius) ** ((x.shape[-1] + 1) / 2 if nu is None else nu)


def wendland(x, y, radius=1, order=1, dim=None):
    s = np.minimum(_norm((x - y) / widened(radius)), 1)
    m = (x.shape[-1] if dim is None else dim) // 2 + order + 1
    coefficients = [
        [1],
        [m + 1, 1],
        [m**2 + 4 * m + 3, 3 * m + 6, 3],
        [m**3 + 9 * m**2 + 23 * m + 15, 6 * m**2 + 36 * m + 45, 15 * m + 45, 15],
    ][order]
    return (1 - s) ** (m + order) * np.polyval(coefficients, s) / coefficients[-1]


def all_subsets(x, y, weights=1, degree=None):
    z = widened(weights) * x * y
    if degree is None:
        return (1 + z).prod(-1)
    # ending[..., i] sums the products over the subsets of the current size that end at or before i.
    before = np.ones_like(z)
    total = before[..., 0]
    for _ in range(degree):
        ending = np.cumsum(before * z, axis=-1)
        total = ending[..., -1]
        before = np.concatenate([np.zeros_like(z[..., :1]), ending[..., :-1]], axis=-1)
    return total


def wavelet(x, y, scale=1):
    t = np.minimum(abs(x - y) / widened(scale), 100)  # beyond it the value is 0 to 2,000 digits
    return (np.cos(1.75 * t) * np.exp(-t * t / 2)).prod(-1)


def chebyshev(x, y, degree=3):
    series = sum(np.cos(j * np.arccos(x)) * np.cos(j * np.arccos(y)) for j in range(degree + 1))
    # 1 - xy, in a form that doesn't cancel beside the pole.
    gap = np.where(x * y > 0, (1 - abs(x)) + abs(x) * (1 - abs(y)), 1 - x * y)
    return (series / np.sqrt(gap)).prod(-1)


def generalized_chebyshev(x, y, degree=3):
    def terms(v):
        T = [np.ones_like(v[..., :1]), v]
        for j in range(2, degree + 1):
            product = v * T[-1] if j % 2 else (v * T[-1]).sum(-1, keepdims=True)
            T.append(2 * product - T[-2])
        return T[: degree + 1]

    series = sum(linear(a, b) for a, b in zip(terms(x), terms(y), strict=True))
    return series / np.sqrt(x.shape[-1] - linear(x, y))


def chi2(x, y, gamma=1):
    return np.exp(-gamma * _ratio((x - y) ** 2, x + y).sum(-1))


def additive_chi2(x, y):
    return _ratio(2 * x * y, x + y).sum(-1)


def power(x, y, beta=1):
    return -(_norm(x - y) ** beta)


def log(x, y, gamma=1, beta=1):
    return -np.log1p(gamma * _norm(x - y) ** beta)


def constant(x, y, value=1):
    return np.full((x - y).shape[:-1], widened(value))


def white(x, y, noise=1):
    """Between two samples; the noise belongs to the rows of one."""
    return constant(x, y, 0)


BY_CLASS = {
    "Linear": linear,
    "Polynomial": polynomial,
    "Tanh": tanh,
    "RBF": rbf,
    "PoweredExponential": powered_exponential,
    "Matern": matern,
    "RationalQuadratic": rational_quadratic,
    "Periodic": periodic,
    "ANOVA": anova,
    "Canberra": canberra,
    "Truncated": truncated,
    "TruncatedProduct": truncated_product,
    "Triangular": triangular,
    "Askey": askey,
    "Wendland": wendland,
    "AllSubsets": all_subsets,
    "Wavelet": wavelet,
    "Chebyshev": chebyshev,
    "GeneralizedChebyshev": generalized_chebyshev,
    "Chi2": chi2,
    "AdditiveChi2": additive_chi2,
    "Power": power,
    "Log": log,
    "Constant": constant,
    "White": white,
}
