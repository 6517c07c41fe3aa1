"""Gaussian processes by the textbook's formulas, on dense matrices."""

import numpy as np
from scipy import optimize
from scipy.spatial.distance import cdist


def sites(n, width=2, seed=0):
    return np.random.default_rng(seed).random((n, width))


def matern(X, Y, length_scale):
    """With nu = 1.5."""
    z = np.sqrt(3) * cdist(X / length_scale, Y / length_scale)
    return (1 + z) * np.exp(-z)


def draw(K, seed=0):
    return np.linalg.cholesky(K) @ np.random.default_rng(seed).standard_normal(len(K))


def vecchia(K, order, count, distances):
    """U, one column at a time, from each row's nearest earlier rows."""
    U = np.zeros_like(K)
    for place, row in enumerate(order):
        earlier = order[:place]
        members = np.append(earlier[np.argsort(distances[row, earlier], kind="stable")[:count]], row)
        column = np.linalg.inv(K[np.ix_(members, members)])[-1]
        U[members, row] = column / np.sqrt(column[-1])
    return U


def basis_of(trend, X):
    return {None: X[:, :0], "constant": np.ones((len(X), 1)), "linear": np.column_stack([np.ones(len(X)), X])}[trend]


def generalized_least_squares(precision, H, y):
    return np.linalg.solve(H.T @ precision @ H, H.T @ precision @ y)


def log_likelihood(precision, H, y):
    residuals = (y - H @ generalized_least_squares(precision, H, y)).reshape(len(y), -1)
    per_target = np.linalg.slogdet(precision)[1] - len(y) * np.log(2 * np.pi)
    return (residuals.shape[1] * per_target - np.sum(residuals * (precision @ residuals))) / 2


def universal_kriging(K, cross, prior, H, new_H, y):
    """The mean and covariance, from the system with Lagrange multipliers."""
    system = np.block([[K, H], [H.T, np.zeros((H.shape[1],) * 2)]])
    right = np.hstack([cross, new_H]).T
    weights = np.linalg.solve(system, right)
    return weights[: len(K)].T @ y, prior - weights.T @ right


def low_rank_plus_neighbors(K, noiseless, landmarks, order, count, distances):
    """The low-rank part Q, and Vecchia's approximation of the rest."""
    cross = noiseless[:, landmarks]
    low_rank = cross @ np.linalg.solve(cross[landmarks] * (1 + 1e-10 * np.eye(len(landmarks))), cross.T)
    U = vecchia(K - low_rank, order, count, distances)
    return low_rank, np.linalg.inv(U @ U.T)


def slopes(function, theta):
    return [(function(theta + step) - function(theta - step)) / 2e-4 for step in 1e-4 * np.eye(len(theta))]


def laplace(K, H, y, mean_of, cumulant, variance_of):
    """For a canonical link, with a flat prior on the trend: the mode, its curvatures, and the log-likelihood."""
    design = np.hstack([np.linalg.cholesky(K + 1e-12 * np.eye(len(K))), H])
    prior = np.diag(np.arange(design.shape[1]) < len(K)).astype(float)
    best = optimize.minimize(
        lambda u: u @ prior @ u / 2 + np.sum(cumulant(design @ u) - y * (design @ u)),
        np.zeros(len(prior)),
        jac=lambda u: prior @ u + design.T @ (mean_of(design @ u) - y),
        hess=lambda u: prior + design.T * variance_of(design @ u) @ design,
        method="trust-exact",
        options={"gtol": 1e-11},
    )
    curvatures = variance_of(mode := design @ best.x)
    return mode, curvatures, -best.fun - np.linalg.slogdet(np.eye(len(K)) + K * curvatures)[1] / 2
