"""Kernels on numeric vectors. Scales follow the width, so that values stay away from 0 and 1."""

import numpy as np

from tests.support.vector_case import vector_case as case


def scaled(factor, power):
    return lambda d: factor * d**power


def per_feature(factor, power=0):
    return lambda d: (factor * d**power * (0.65 + 0.35 * np.cos(np.arange(d)))).tolist()


def psd_matrix(d):
    """Dense, and exactly symmetric."""
    factor = np.random.default_rng(d).integers(-4, 5, (d, 3)) / 4
    return factor @ factor.T + np.eye(d)


CASES = [
    case("Linear"),
    case("Linear-diagonal", A=per_feature(2)),
    # A matrix of thousands of features would cost a decomposition in every test.
    case("Linear-matrix", A=lambda d: psd_matrix(d) if d <= 300 else None),
    case("Polynomial"),
    case("Polynomial-homogeneous", degree=2, gamma=0.3, coef0=0),
    case("Polynomial-indefinite", degree=5, gamma=scaled(2, -1), coef0=-0.5),
    case("Tanh"),
    case("Tanh-steep", gamma=1.5, coef0=0.25),
    case("RBF"),
    case("RBF-per-feature", gamma=per_feature(3, -1)),
    case("RBF-laplacian", gamma=per_feature(1, -1), beta=1),
    case("RBF-rough", beta=0.3),
    case("PoweredExponential", gamma=scaled(1, -0.5)),
    case("PoweredExponential-rough", gamma=1, beta=0.1),
    case("PoweredExponential-smooth", beta=1.7),
    case("Matern-1/2", nu=0.5, length_scale=scaled(1, 0.5)),
    case("Matern-3/2", length_scale=per_feature(2, 0.5)),
    case("Matern-5/2", nu=2.5, length_scale=scaled(1, 0.5)),
    case("Matern-general", nu=0.8, length_scale=per_feature(2, 0.5)),
    case("RationalQuadratic"),
    case("RationalQuadratic-general", a=scaled(0.7, 0.6), alpha=2.3, beta=1.2),
    case("Periodic", length_scale=scaled(1, 0.5)),
    case("Periodic-per-feature", period=per_feature(7), length_scale=scaled(0.7, 0.5)),
    case("ANOVA"),
    case("ANOVA-cubed", gamma=per_feature(2), degree=3),
    case("Canberra"),
    case("Canberra-per-feature", gamma=per_feature(1)),
    case("Truncated"),
    case("Truncated-per-feature", radius=per_feature(2)),
    case("TruncatedProduct", radius=per_feature(1.5, 1)),
    case("Triangular", radius=scaled(1.2, 0.5)),
    case("Triangular-per-feature", radius=per_feature(2, 0.5)),
    case("Askey", radius=scaled(0.8, 1.5)),
    case("Askey-given-power", radius=per_feature(2.5, 0.5), nu=2.25),
    case("Wendland-0", radius=scaled(2, 0.5), order=0, dim=3),
    case("Wendland-1", radius=per_feature(2, 1.5)),
    case("Wendland-2", radius=scaled(2, 0.5), order=2, dim=1),
    case("Wendland-3", radius=lambda d: (d + 8) * d**0.5 / 4, order=3),
    case("AllSubsets", weights=per_feature(2, -1)),
    case("AllSubsets-one-degree", degree=3),
    case("Wavelet", scale=per_feature(2, 0.5)),
    case("Chebyshev"),
    case("GeneralizedChebyshev", degree=4),
    case("Chi2", gamma=scaled(2, -1)),
    case("AdditiveChi2"),
    case("Power"),
    case("Power-rough", beta=0.4),
    case("Power-squared", beta=2),
    case("Log"),
    case("Log-general", gamma=0.3, beta=1.6),
    case("Constant", value=2.3),
    case("White", noise=0.3),
]
