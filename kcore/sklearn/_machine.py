"""What the three support vector machines share: reading the training rows, keeping a few, and deciding on new ones."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array

from kcore._bound import FEW_VALUES, BoundKernel, read_rows
from kcore._chunks import VALUES_AT_ONCE, slices
from kcore._core.decisions import sums_by_pair
from kcore._core.rows import products_by_group
from kcore._kernel.ownership import check_spot_values, kept_rows, spot_values
from kcore._kernel.parameters import NON_NEGATIVE, POSITIVE, Range, check_count, check_flag, check_number
from kcore._prepare.copies import is_plain
from kcore._prepare.rows import take
from kcore._prepare.sample import Sample
from kcore._solvers.gram import finite_matrix, refuse_overflow
from kcore._solvers.svm.dual import Settings
from kcore._solvers.svm.matrices import Matrix, Stored, fits_whole, matrix_of
from kcore._solvers.svm.problems import Solutions
from kcore._warnings import warn
from kcore.kernels.base import Kernel
from kcore.kernels.dot_product import Linear
from kcore.pairwise._arguments import configured_csr
from kcore.sklearn._affine import Affine
from kcore.sklearn._arguments import on_row_numbers, symmetric
from kcore.sklearn._drop_in import DropIn
from kcore.sklearn._gamma import gamma_by_scale

PENALTY = Range(POSITIVE.low, math.inf, "positive")
_FAR = 100  # rows are moved to their middle if that makes the kernel's values this many times smaller
_VALUES_PER_CLASS = 5000
_MAX_WEIGHTS = 1 << 22  # of a linear kernel's columns for all pairs of classes, unless the support vectors have more

#: The kernel's values between some rows and some of the support vectors, times weights.
Product = Callable[[slice, np.ndarray], np.ndarray]


class Training(NamedTuple):
    """The rows of positive weight, which the solver numbers from 0."""

    #: Their numbers in X.
    rows: np.ndarray
    #: Makes the solver's matrix, given the number of classes.
    matrix: Callable[[int], Matrix]
    take: Callable[[np.ndarray], Any]
    #: Their kernel as it was given, and as the solver has it, which may be about another origin.
    kernels: tuple[BoundKernel, BoundKernel] | None = None


class SupportVectorMachine(DropIn):
    _ROWS = "support_vectors_"
    _UNSET: ClassVar[dict[str, tuple[Any, ...]]] = {"gamma": ("scale", "auto"), "degree": (3,), "coef0": (0,)}
    #: Whether the coefficients sum to 0, so that moving the origin of an inner product changes only the intercept.
    _HAS_NO_ORIGIN = True
    _FITTED = (*DropIn._FITTED, "_intercept")
    #: If predictions use another origin, the intercepts about that. Unlike `intercept_`, they suffer no cancellation.
    _intercept: np.ndarray | None = None
    tol: float
    shrinking: bool
    cache_size: float
    verbose: bool | int
    max_iter: int
    dual_coef_: Any
    support_vectors_: Any

    def _settings(self) -> Settings:
        check_number("tol", self.tol, POSITIVE)
        check_number("cache_size", self.cache_size, POSITIVE)
        check_flag("shrinking", self.shrinking)
        check_count("degree", self.degree, minimum=0)
        if isinstance(self.gamma, str) and self.gamma not in ("scale", "auto"):
            raise ValueError(f"gamma must be 'scale', 'auto' or a number, not {self.gamma!r}")
        if not isinstance(self.gamma, str):
            check_number("gamma", self.gamma, NON_NEGATIVE)
        max_steps = min(check_count("max_iter", self.max_iter, minimum=-1), sys.maxsize)
        return Settings(float(self.tol), sys.maxsize if max_steps < 0 else max_steps, bool(self.shrinking))

    def _gamma_for(self, X: Any) -> float:
        if self.gamma != "scale" or self.kernel == "linear":
            return 1 / X.shape[1] if isinstance(self.gamma, str) else self.gamma
        return gamma_by_scale(X, is_stationary=self.kernel == "rbf")

    def _read_rows(self, X: Any) -> Sample:
        self._function: Any = None
        if isinstance(self.kernel, Kernel) or not callable(self.kernel):
            sample = super()._read_rows(X)
            self.shape_fit_ = (len(sample), self.n_features_in_) if hasattr(self, "n_features_in_") else (len(sample),)
            return sample
        self._start_fit()
        self._function, sample = self.kernel, Sample("X", X)
        self.shape_fit_ = getattr(X, "shape", (len(sample),))
        return sample

    def _training(self, sample: Sample, rows: np.ndarray) -> Training:
        cache_bytes, is_all = float(self.cache_size) * 2**20, len(rows) == len(sample)
        if self._form == "precomputed":
            values = sample.data if is_all else sample.data[np.ix_(rows, rows)]
            return Training(rows, lambda _: Stored(symmetric(values), cache_bytes), lambda _: np.empty((0, 0)))
        if self._form == "function":
            X = sample.data if is_all else take(sample.data, rows)
            matrix = partial(_matrix_of_function, self.kernel, X, len(rows), cache_bytes)
            return Training(rows, matrix, partial(_kept_for_function, self.kernel, X))
        kernel, sample = self._kernel_on(sample, rows)
        given = BoundKernel.of(kernel, sample).in_float64()
        bound = _moved_if_far(given) if self._HAS_NO_ORIGIN else given
        return Training(
            rows, partial(matrix_of, bound, cache_bytes), partial(kept_rows, kernel, sample), (given, bound)
        )

    def _keep(
        self, training: Training, kept: np.ndarray, counts: Any, coefficients: np.ndarray, solutions: Solutions
    ) -> None:
        """Set the fitted attributes. `kept` has the solver's numbers of the support vectors, class by class."""
        self._report(solutions)
        self.support_, self.n_support_ = training.rows[kept].astype(np.int32), np.array(counts, np.int32)
        self.intercept_ = solutions.intercepts.copy()
        vectors = training.take(kept)
        if sparse.issparse(vectors) and self._form == "name":
            vectors, coefficients = configured_csr(vectors), configured_csr(coefficients)
        self.dual_coef_ = coefficients
        if training.kernels and solutions.weights:
            self._keep_weights(*training.kernels, kept, solutions)
        elif training.kernels and training.kernels[0] is not training.kernels[1] and len(kept):
            self._move_intercepts(*training.kernels, kept, vectors)
        if self._form == "function":
            rectangle = partial(self._among_vectors, vectors)
            self._spot_values = spot_values(rectangle, len(kept), not is_plain(vectors))
        self._keep_rows(vectors, is_empty=not len(kept))

    def _keep_weights(self, given: BoundKernel, moved: BoundKernel, kept: np.ndarray, solutions: Solutions) -> None:
        about_origin, about_middle = given.features(), moved.features()
        assert about_origin is not None and about_middle is not None
        features = about_middle.dense()
        weights = self._sums(features[kept].T)
        for problem, own in solutions.weights.items():
            weights[:, problem] = own
        middle = about_origin.dense()[0] - features[0]
        self._on_columns, self._intercept = (middle, weights), self.intercept_
        self.intercept_ = self.intercept_ - middle @ weights

    def _move_intercepts(self, given: BoundKernel, moved: BoundKernel, kept: np.ndarray, vectors: Any) -> None:
        """The solver's origin was the middle of all rows. That of predictions is the middle of the support vectors."""
        solvers = finite_matrix(moved.take(kept[:1], kept))
        own = finite_matrix(BoundKernel.of(self.kernel_, vectors).in_float64().about_middle().take(slice(1)))
        self._intercept = self.intercept_ + self._sums(solvers - own)[0]
        self.intercept_ = self.intercept_ - self._sums(given.lost_by_moving()[None, kept])[0]
        self._is_about_middle = True

    def _among_vectors(self, vectors: Any, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return _call(self._function, take(vectors, rows), take(vectors, columns), (len(rows), len(columns)))

    def _report(self, solutions: Solutions) -> None:
        if self.verbose:
            for n_steps, violation in zip(solutions.n_steps, solutions.violations, strict=True):
                print(f"[{type(self).__name__}] {n_steps} steps, violation {max(violation, 0):.2g}")
        causes = solutions.stopped_by - {"tol"}
        self.fit_status_ = int(bool(causes))
        if causes:
            worst = solutions.violations.max()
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
        if self._on_columns is not None:
            found = (kernel.features(np.eye(found.shape[1])) @ self._on_columns[1][:-1]).T
        elif len(self.support_):
            found = self._weights_of_columns()[1].T
            if kernel.A is not None:
                found = found * kernel.A if np.ndim(kernel.A) == 1 else found @ np.asarray(kernel.A)
        coef: Any = configured_csr(found) if sparse.issparse(self.dual_coef_) else found
        (coef.data if sparse.issparse(coef) else coef).flags.writeable = False
        return coef

    def _weights_of_columns(self) -> tuple[np.ndarray, np.ndarray]:
        """Under the plain dot product: the origin of the fit, and a column of weights for each decision function."""
        given = BoundKernel.of(Linear(), self.support_vectors_).in_float64()
        ((rows, *_),), ((moved, *_),) = given.encoded_rows(), self._as_fitted(given).encoded_rows()
        shift: Any = np.zeros(rows.shape[1]) if moved is rows else rows[:1] - moved[:1]
        weights = self._sums(lambda some, weights: (moved if some == slice(None) else moved[some]).T @ weights)
        return (shift.toarray() if sparse.issparse(shift) else shift).ravel(), weights

    def _function_of_vectors(self) -> Affine | None:
        vectors = self.support_vectors_
        n_weights, n_values = len(self.intercept_) * self.n_features_in_, getattr(vectors, "size", 0)
        is_small = len(self.support_) and n_weights <= max(_MAX_WEIGHTS, n_values)
        return Affine.about(*self._weights_of_columns()) if is_small else None

    def _coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        """`dual_coef_` and `n_support_`, as the core reads them."""
        given, known = self.dual_coef_, self.__dict__.setdefault("_kept", {}).get("coefficients")
        if not sparse.issparse(given):
            return np.ascontiguousarray(given, float), self.n_support_.astype(np.intp)
        if known is None or known[0] is not given:
            known = self._kept["coefficients"] = given, given.toarray().astype(float, "C", copy=False)
        return known[1], self.n_support_.astype(np.intp)

    def _sums(self, values: np.ndarray | Product) -> np.ndarray:
        """A column for each decision function, from values that have a column for each support vector."""
        coefficients, counts = self._coefficients()
        is_one = len(coefficients) == 1
        if isinstance(values, np.ndarray) and values.size <= FEW_VALUES:
            groups = np.array([values.shape[1]]) if is_one else counts
            by_class = products_by_group(np.ascontiguousarray(values), coefficients, groups)
            return by_class[:, 0] if is_one else sums_by_pair(by_class)
        product = values if callable(values) else _stored_product(values)
        if is_one:
            return product(slice(None), coefficients.T)
        # Each support vector is asked for once, whatever the number of pairs that it serves.
        classes = map(slice, counts.cumsum() - counts, counts.cumsum())
        by_class = np.stack([product(own, np.ascontiguousarray(coefficients[:, own].T)) for own in classes], axis=1)
        return sums_by_pair(np.ascontiguousarray(by_class))

    def _decide(self, X: Any, finish: Callable[[np.ndarray], np.ndarray] = np.ndarray.ravel) -> np.ndarray:
        """Decide on X in strips. `finish` gets each strip's decisions, with one column per decision function."""
        self._check_fitted()
        results, intercepts = [], self.intercept_ if self._intercept is None else self._intercept
        with np.errstate(over="ignore", invalid="ignore"):
            for sums in self._sums_in_strips(X):
                decisions = np.add(sums, intercepts, order="C")
                refuse_overflow(np.count_nonzero(np.isfinite(decisions)) == decisions.size)
                results.append(finish(decisions))
        return results[0] if len(results) == 1 else np.concatenate(results)

    def _sums_in_strips(self, X: Any) -> Iterable[np.ndarray]:
        if self._on_columns is not None:
            return [self._apply_to_columns(X)]
        if self._form in ("name", "kernel") and self._fits_plainly(X):
            is_one_strip = len(_strips(X.shape[0], len(self.intercept_))) == 1
            if is_one_strip and (sums := self._apply_linear(X, self.dual_coef_, self._function_of_vectors)) is not None:
                return [sums]
            if len(self.support_) and (values := self._few_values(X)) is not None:
                return [self._sums(values)]
        return map(self._sums, self._values_in_strips(X))

    def _values_in_strips(self, X: Any) -> Iterator[np.ndarray | Product]:
        width = len(self.intercept_)
        if self._form == "precomputed":
            values = self._read_array(X)
            for rows in _strips(len(values), max(width, len(self.support_))):
                yield values[rows].take(self.support_, axis=1)
        elif self._form == "function":
            check_spot_values(partial(self._among_vectors, self.support_vectors_), self._spot_values, self._function)
            numbers, n_support = np.arange(len(Sample("X", X))), len(self.support_)
            for rows in _strips(len(numbers), max(width, n_support)):
                own, shape = X if rows == slice(None) else take(X, numbers[rows]), (len(numbers[rows]), n_support)
                yield _call(self._function, own, self.support_vectors_, shape)
        elif self._form == "kernel" and not len(self.support_):  # an empty list has no columns to match
            yield np.zeros((len(read_rows(self.kernel_, "X", X)), 0))
        else:
            bound = self._as_fitted(self._against_training(X).in_float64())
            for rows in _strips(bound.shape[0], width):
                yield _computed(bound if rows == slice(None) else bound.take(rows), len(self.n_support_))


def scaled(C: float, weights: np.ndarray) -> np.ndarray:
    """The coefficients' bounds: C times the weights. A weight of 0 removes a row, even where C is infinite."""
    with np.errstate(over="ignore"):
        return np.multiply(float(C), weights, out=np.zeros(len(weights)), where=weights > 0)


def _moved_if_far(bound: BoundKernel) -> BoundKernel:
    """Near the origin nothing cancels, and a linear kernel takes the same steps as its precomputed matrix."""
    if (moved := bound.about_middle()) is bound:
        return bound
    before, after = (np.abs(each.diagonal(warns=False)).max() for each in (bound, moved))
    return moved if before / _FAR > after else bound


def _strips(n_rows: int, width: int) -> list[slice]:
    height = max(64, VALUES_AT_ONCE // width)
    return [slice(None)] if n_rows <= height else slices(n_rows, height)


def _stored_product(values: np.ndarray) -> Product:
    return lambda some, weights: values[:, some] @ weights


def _computed(bound: BoundKernel, n_classes: int) -> np.ndarray | Product:
    """The values themselves if they are so few that a product for each class would take longer."""
    if n_classes > 2 and math.prod(bound.shape) <= max(FEW_VALUES, _VALUES_PER_CLASS * n_classes):
        bound.fill(values := np.empty(bound.shape))
        return values
    return lambda some, weights: (bound if some == slice(None) else bound.take(slice(None), some)).close_matmul(weights)


def _kept_for_function(function: Callable[..., Any], X: Any, rows: np.ndarray) -> Any:
    sample = Sample("X", X)
    if sample.is_records:
        sample.objects()  # a function gets them as they are, and not as a table
    return kept_rows(lambda A, B: _call(function, A, B, (2, 2)), sample, rows)


def _matrix_of_function(
    function: Callable[..., Any], X: Any, n_rows: int, cache_bytes: float, n_classes: int
) -> Matrix:
    if fits_whole(n_rows, cache_bytes):
        values = symmetric(_call(function, X, X, (n_rows, n_rows)))
        return Stored(values, cache_bytes - values.nbytes)
    kernel, numbers = on_row_numbers(lambda i, j: _call(function, take(X, i), take(X, j), (len(i), len(j))), n_rows)
    return matrix_of(BoundKernel.of(kernel, numbers).in_float64(), cache_bytes)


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
