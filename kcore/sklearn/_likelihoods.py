"""The marginal likelihood of a Gaussian process as a function of theta, exact or by neighbours, and its maximum."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning

from kcore._lazy import lazy
from kcore._prepare.sample import Sample
from kcore._solvers.kriging import exact, learning, scoring
from kcore._solvers.kriging.covariance import Covariance, Undefined
from kcore._solvers.kriging.likelihood import Likelihood, likelihood
from kcore._solvers.kriging.ordering import Neighborhoods
from kcore._solvers.kriging.trend import Observations
from kcore._warnings import warn
from kcore.kernels.combinators import DirectSum, On, OnSphere, Product, Sum, TensorProduct
from kcore.kernels.constant import Constant, White
from kcore.sklearn._their_kernels import jacobian, translated


class Found(NamedTuple):
    theta: np.ndarray
    value: float
    #: For the "neighbors" method: the neighbourhoods on which the maximum was found.
    learned: learning.Learned | None = None


class Model:
    """The likelihood of a kcore or scikit-learn kernel, as a function of that kernel's own theta."""

    def __init__(self, kernel: Any, sample: Sample, ridges: np.ndarray, observations: Observations) -> None:
        self.kernel, self.sample, self.ridges, self.observations = kernel, sample, ridges, observations

    @lazy
    def _jacobian(self) -> np.ndarray:
        return jacobian(self.kernel, self.sample.width)

    def kernel_at(self, theta: np.ndarray) -> Any:
        return self.kernel if np.array_equal(theta, self.kernel.theta) else self.kernel.clone_with_theta(theta)

    def covariance(self, theta: np.ndarray, with_gradient: bool = False) -> Covariance:
        kernel = translated(self.kernel_at(theta), self.sample.width)
        return Covariance.of(kernel, self.sample, self.ridges, with_gradient)

    def by_neighbors(self, theta: np.ndarray, neighborhoods: Neighborhoods, with_gradient: bool = True) -> Likelihood:
        found = likelihood(self.covariance(theta, with_gradient), self.observations, neighborhoods)
        if not with_gradient:
            return found
        own = self._jacobian
        return found._replace(gradient=found.gradient @ own, information=own.T @ found.information @ own)

    def log_likelihood(self, theta: np.ndarray, with_gradient: bool, neighborhoods: Neighborhoods | None) -> Any:
        """The value, or value and gradient, as scikit-learn returns them. It is exact without neighbourhoods."""
        theta, gradient = np.asarray(theta, np.float64), np.zeros(len(theta))
        try:
            if neighborhoods is not None:
                value, gradient, *_ = self.by_neighbors(theta, neighborhoods, with_gradient)
            else:
                solved = exact.solve(covariance := self.covariance(theta), self.observations)
                value = solved.likelihood
                if with_gradient:
                    gradient = exact.gradient(covariance, solved) @ self._jacobian
        except Undefined:
            value = -np.inf
        return (value, gradient) if with_gradient else value

    def maximum(self, start: np.ndarray, optimizer: Any, n_neighbors: int | None) -> Found:
        """Maximise with `optimizer` if it is a function as in scikit-learn, and else by L-BFGS or Fisher scoring."""
        if n_neighbors is None and callable(optimizer):
            return Found(*self._minimize(optimizer, start, None))
        if n_neighbors is None:
            return Found(*self._minimize(_lbfgs, self._in_units_of_y(start), None))

        def maximize(neighborhoods: Neighborhoods, theta: np.ndarray, tolerance: float) -> scoring.Optimum:
            if not callable(optimizer):
                evaluate = lambda theta: self.by_neighbors(theta, neighborhoods)  # noqa: E731
                return scoring.maximize(evaluate, theta, self.kernel.bounds, tolerance)
            theta, _ = self._minimize(optimizer, theta, neighborhoods)
            return scoring.Optimum(theta, self.by_neighbors(theta, neighborhoods, False), True)

        learned = learning.learn(lambda theta: self.covariance(theta).search, start, n_neighbors, maximize)
        if not learned.optimum.converged:
            warn("Fisher scoring did not converge. Try other starting values, or fewer parameters.", ConvergenceWarning)
        return Found(learned.optimum.theta, learned.optimum.likelihood.value, learned)

    def _in_units_of_y(self, theta: np.ndarray) -> np.ndarray:
        """Scale the whole kernel to the size of the targets, if its parameters allow that.

        From a variance that is far too small, L-BFGS leaps to tiny length scales, where the likelihood is flat.
        """
        if not (variances := _variances(self.kernel)).any():
            return theta
        with suppress(Undefined):
            if 0 < (excess := exact.solve(self.covariance(theta), self.observations).mean_square) < np.inf:
                return np.clip(theta + np.log(excess) * variances, *self.kernel.bounds.T)
        return theta

    def _minimize(
        self, optimizer: Callable[..., Any], start: np.ndarray, neighborhoods: Neighborhoods | None
    ) -> tuple[np.ndarray, float]:
        def loss(theta: np.ndarray, eval_gradient: bool = True) -> Any:
            found = self.log_likelihood(theta, eval_gradient, neighborhoods)
            return (-found[0], -found[1]) if eval_gradient else -found

        theta, least = optimizer(loss, start, bounds=self.kernel.bounds)
        return np.asarray(theta, np.float64), -float(least)


def _variances(kernel: Any) -> np.ndarray:
    """Mark the entries of theta that together multiply a kcore kernel by a factor. All are False if none do that."""
    if isinstance(kernel, Constant | White):
        return np.ones(kernel.n_dims, bool)
    if isinstance(kernel, On | OnSphere):
        return _variances(kernel.kernel)
    if isinstance(kernel, Sum | DirectSum):  # every term must be scaled
        terms = list(map(_variances, kernel.kernels))
        return np.concatenate(terms) & all(map(np.any, terms))
    if isinstance(kernel, Product | TensorProduct):  # one factor is enough
        factors = list(map(_variances, kernel.kernels))
        first = np.argmax([each.any() for each in factors])
        return np.concatenate([each & (index == first) for index, each in enumerate(factors)])
    return np.zeros(kernel.n_dims, bool)


def _lbfgs(loss: Callable[..., Any], start: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, float]:
    finite: list[float] = []

    def capped(theta: np.ndarray) -> tuple[float, np.ndarray]:
        """After an infinite loss L-BFGS stops, and reports success. After a high one it takes a shorter step."""
        value, gradient = loss(theta)
        if np.isfinite(value):
            finite.append(value)
        elif finite:
            value = finite[0] + 1 + abs(finite[0])
        return value, gradient

    result = optimize.minimize(capped, start, method="L-BFGS-B", jac=True, bounds=bounds)
    if not result.success:
        warn(
            f"L-BFGS failed to converge after {result.nit} iterations: {result.message.rstrip(': ')}. "
            "Scale the data, raise alpha, or add White to the kernel.",
            ConvergenceWarning,
        )
    return result.x, result.fun
