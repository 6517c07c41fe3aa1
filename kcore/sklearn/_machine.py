"""What the three support vector machines share: reading the training rows, keeping a few, and deciding on new ones."""

import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array

from kcore._kernel.calls import Call, read_rows
from kcore._kernel.counts import check_count
from kcore._kernel.parameters import NON_NEGATIVE, POSITIVE, Range, check_flag, check_number
from kcore._prepare.rows import take, take_cells, take_rows
from kcore._prepare.sample import Sample
from kcore._run import dense
from kcore._run.plan import Plan
from kcore._run.product import product
from kcore._solvers.gram import refuse_overflow
from kcore._solvers.svm import pairs
from kcore._solvers.svm.dual import Settings, Solution
from kcore._solvers.svm.matrices import Matrix, Stored, fits_whole, matrix_of
from kcore._warnings import warn
from kcore.kernels.dot_product import Linear
from kcore.pairwise._arguments import configured_csr
from kcore.sklearn._arguments import on_row_numbers, symmetric
from kcore.sklearn._drop_in import DropIn

PENALTY = Range(POSITIVE.low, math.inf, "positive")
_VALUES_AT_ONCE = 1 << 21  # of decisions, or of a kernel that arrives as a matrix
_FEW_VALUES = 1 << 16  # so few kernel values are quicker to store than to compute class by class

#: The kernel's values between some new rows and some support vectors, times weights.
Product = Callable[[slice, np.ndarray], np.ndarray]


class Training(NamedTuple):
    shape: tuple[int, ...]
    #: Makes the solver's matrix, given the number of classes.
    matrix: Callable[[int], Matrix]
    take: Callable[[np.ndarray], Any]


class SupportVectorMachine(DropIn):
    _ROWS = "support_vectors_"
    _UNSET: ClassVar[dict[str, tuple[Any, ...]]] = {"gamma": ("scale", "auto"), "degree": (3,), "coef0": (0,)}
    _ADDED: ClassVar[dict[str, Any]] = {}
    tol: float
    shrinking: bool
    cache_size: float
    verbose: bool | int
    max_iter: int
    dual_coef_: Any

    def _settings(self) -> Settings:
        check_number("tol", self.tol, POSITIVE)
        check_number("cache_size", self.cache_size, POSITIVE)
        check_flag("shrinking", self.shrinking)
        check_count("degree", self.degree, least=0)
        if isinstance(self.gamma, str) and self.gamma not in ("scale", "auto"):
            raise ValueError(f"gamma must be 'scale', 'auto' or a number, not {self.gamma!r}")
        if not isinstance(self.gamma, str):
            check_number("gamma", self.gamma, NON_NEGATIVE)
        most_steps = min(check_count("max_iter", self.max_iter, least=-1), sys.maxsize)
        return Settings(float(self.tol), sys.maxsize if most_steps < 0 else most_steps, bool(self.shrinking))

    def _gamma_for(self, X: Any) -> float:
        if self.gamma != "scale" or self.kernel == "linear":
            return 1 / X.shape[1] if isinstance(self.gamma, str) else self.gamma
        with np.errstate(over="ignore", invalid="ignore"):
            spread = X.shape[1] * (X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var())
        if not np.isfinite(spread):
            raise ValueError("gamma='scale' needs the variance of X, which overflows. Scale the data.")
        return 1 / float(spread) if spread > 0 else 1.0

    def _training(self, X: Any) -> Training:
        self._start_fit()
        self._function: Any = self.kernel if self._form == "function" else None
        cache_bytes = float(self.cache_size) * 2**20
        if self._form == "precomputed":
            values = self._read_array(X, reset=True)
            return Training(values.shape, lambda _: Stored(symmetric(values), cache_bytes), lambda _: np.empty((0, 0)))
        if self._form == "function":
            n_rows = len(Sample("X", X))
            matrix = partial(_matrix_of_function, self.kernel, X, n_rows, cache_bytes)
            return Training(getattr(X, "shape", (n_rows,)), matrix, partial(take_cells, X))
        kernel, sample, _ = self._training_of(X)
        shape = (len(sample), self.n_features_in_) if hasattr(self, "n_features_in_") else (len(sample),)
        plan = Call.of(kernel, sample.data).plan()
        return Training(shape, partial(matrix_of, plan, cache_bytes), partial(take_rows, sample))

    def _keep(
        self, training: Training, support: list[np.ndarray], coefficients: np.ndarray, solutions: list[Solution]
    ) -> None:
        """Set the fitted attributes. `support` has the numbers of the support vectors of each class."""
        self._report(solutions)
        self.shape_fit_, self.support_ = training.shape, np.concatenate(support).astype(np.int32)
        self.n_support_ = np.array(list(map(len, support)), np.int32)
        self.intercept_ = np.array([solution.intercept for solution in solutions])
        vectors = training.take(self.support_)
        if sparse.issparse(vectors) and self._form == "name":
            vectors, coefficients = configured_csr(vectors), configured_csr(coefficients)
        self.dual_coef_, self.support_vectors_ = coefficients, vectors

    def _report(self, solutions: list[Solution]) -> None:
        if self.verbose:
            for each in solutions:
                print(f"[{type(self).__name__}] {each.n_steps} steps, violation {max(each.violation, 0):.2g}")
        causes = {solution.stopped_by for solution in solutions} - {"tol"}
        self.fit_status_ = int(bool(causes))
        if causes:
            worst = max(solution.violation for solution in solutions)
            cause = f"max_iter={self.max_iter}" if "max_iter" in causes else "rounding errors"
            remedy = "raise max_iter" if "max_iter" in causes else "lower C, or raise tol"
            warn(
                f"Solver terminated early ({cause}) at a violation of {worst:.2g}, where tol is {self.tol:.2g}. "
                f"Scale the data, or {remedy}.",
                ConvergenceWarning,
            )

    @property
    def coef_(self) -> Any:
        """The weights of the features, with a row for each decision function. The kernel must be linear."""
        self._check_fitted()
        kernel = getattr(self, "kernel_", None)
        if type(kernel) is not Linear:
            raise AttributeError("coef_ is only available when using a linear kernel")
        found = np.zeros((len(self.intercept_), self.shape_fit_[-1]))
        if len(self.support_):
            rows = Sample("X", self.support_vectors_).points().values
            found = self._sums(lambda some, weights: rows[some].T @ weights)
        if kernel.A is not None:
            found = found * kernel.A if np.ndim(kernel.A) == 1 else found @ np.asarray(kernel.A)
        coef: Any = configured_csr(found) if sparse.issparse(self.dual_coef_) else found
        (coef.data if sparse.issparse(coef) else coef).flags.writeable = False
        return coef

    def _sums(self, product: Product) -> np.ndarray:
        coefficients = self.dual_coef_.toarray() if sparse.issparse(self.dual_coef_) else self.dual_coef_
        return pairs.sums_by_pair(product, coefficients, self.n_support_)

    def _decide(self, X: Any, finish: Callable[[np.ndarray], np.ndarray] = np.ravel) -> np.ndarray:
        """Decide on X in strips. `finish` gets each strip's decisions, with one row per decision function."""
        self._check_fitted()
        results = []
        for each in self._products(X):
            with np.errstate(over="ignore", invalid="ignore"):
                decisions = self._sums(each) + self.intercept_[:, None]
            refuse_overflow(np.isfinite(decisions).all())
            results.append(finish(decisions))
        return np.concatenate(results)

    def _products(self, X: Any) -> Iterator[Product]:
        """Yield a product for each strip of the rows of X."""
        width = len(self.intercept_)
        if self._form == "precomputed":
            values = self._read_array(X)
            for rows in _strips(len(values), max(width, len(self.support_))):
                yield _stored_product(values[rows, self.support_])
        elif self._form == "function":
            numbers, n_support = np.arange(len(Sample("X", X))), len(self.support_)
            for rows in _strips(len(numbers), max(width, n_support)):
                own, shape = X if rows == slice(None) else take(X, numbers[rows]), (len(numbers[rows]), n_support)
                yield _stored_product(_call(self._function, own, self.support_vectors_, shape))
        elif self._form == "kernel" and not len(self.support_):  # an empty list has no columns to match
            yield _stored_product(np.zeros((len(read_rows(self.kernel_, "X", X)), 0)))
        else:
            plan = self._against_training(X).plan().in_float64()
            for rows in _strips(plan.shape[0], width):
                yield _computed_product(plan if rows == slice(None) else plan.take(rows, slice(None)), width)


def scaled(C: float, weights: np.ndarray) -> np.ndarray:
    """The coefficients' bounds: C times the weights. A weight of 0 removes a row, even where C is infinite."""
    with np.errstate(over="ignore"):
        return np.multiply(float(C), weights, out=np.zeros(len(weights)), where=weights > 0)


def _strips(n_rows: int, width: int) -> list[slice]:
    height = max(64, _VALUES_AT_ONCE // width)
    return [slice(None)] if n_rows <= height else [slice(top, top + height) for top in range(0, n_rows, height)]


def _stored_product(values: np.ndarray) -> Product:
    return lambda some, weights: values[:, some] @ weights


def _computed_product(plan: Plan, n_decisions: int) -> Product:
    if n_decisions > 1 and math.prod(plan.shape) <= _FEW_VALUES:
        values = np.empty(plan.shape)
        dense.fill(plan, [values])
        return _stored_product(values)
    return lambda some, weights: product(plan if some == slice(None) else plan.take(slice(None), some), weights)


def _matrix_of_function(
    function: Callable[..., Any], X: Any, n_rows: int, cache_bytes: float, n_classes: int
) -> Matrix:
    if fits_whole(n_rows, cache_bytes):
        values = symmetric(_call(function, X, X, (n_rows, n_rows)))
        return Stored(values, cache_bytes - values.nbytes)
    kernel, numbers = on_row_numbers(lambda i, j: _call(function, take(X, i), take(X, j), (len(i), len(j))), n_rows)
    return matrix_of(Call.of(kernel, numbers).plan(), cache_bytes)


def _call(function: Callable[..., Any], X: Any, Y: Any, shape: tuple[int, int]) -> np.ndarray:
    if 0 in shape:
        return np.zeros(shape)
    result = function(X, Y)
    result = result.toarray() if sparse.issparse(result) else result
    if np.shape(result) != shape:
        raise ValueError(
            f"the kernel function must return a matrix of shape {shape}, with a value for each pair of the rows that "
            f"it is given, not one of shape {np.shape(result)}"
        )
    if np.ma.is_masked(result):
        raise ValueError("the kernel function returned masked values; it must give a number for every pair")
    return check_array(result, dtype=np.float64, order="C", input_name="the kernel function's result")
