"""The base of the estimators that also take scikit-learn's kernels: a name, "precomputed" or a function."""

from typing import Any, ClassVar, Literal

import numpy as np
from scipy import sparse

from kcore._bound import BoundKernel, Queries, bound_against, read_rows
from kcore._kernel.parameters import FINITE, NON_NEGATIVE, check_number
from kcore._kernel.parts import fit_on
from kcore._prepare.copies import copied
from kcore._prepare.numbers import as_csr
from kcore._prepare.rows import take_rows
from kcore._prepare.sample import Sample
from kcore.kernels.base import Kernel
from kcore.sklearn._arguments import kernel_named, kernel_of_metric, on_row_numbers, symmetric
from kcore.sklearn._training import KernelEstimator

Form = Literal["kernel", "name", "precomputed", "function"]


class DropIn(KernelEstimator):
    """A kcore kernel reads X by its own rules. With a name, "precomputed" or a function, scikit-learn's apply."""

    _NAMES: tuple[str, ...] = ("linear", "poly", "rbf", "sigmoid")
    #: The values of these arguments that count as not set, and so are allowed together with a kcore kernel.
    _UNSET: ClassVar[dict[str, tuple[Any, ...]]] = {
        "gamma": (None,),
        "degree": (3,),
        "coef0": (1,),
        "kernel_params": (None, {}),
    }
    gamma: Any
    degree: Any
    coef0: Any
    kernel_params: dict[str, Any] | None
    #: How the kernel was given at the fit.
    _form: Form

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = isinstance(self._kernel_argument, str) and self._kernel_argument == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def _start_fit(self) -> None:
        """Check the kernel's arguments, and note its form."""
        self._forget_fit()
        kernel, names = self._kernel_argument, (*self._NAMES, "precomputed")
        if kernel is None or isinstance(kernel, Kernel):
            self._form = "kernel"
            return self._refuse_unused_arguments()
        if isinstance(kernel, type) or (not callable(kernel) and not (isinstance(kernel, str) and kernel in names)):
            error = ValueError if isinstance(kernel, str) else TypeError
            raise error(f"kernel must be a kcore kernel such as RBF(), a function or one of {names}, not {kernel!r}")
        self._form = "function" if callable(kernel) else "precomputed" if kernel == "precomputed" else "name"
        check_number("degree", self._parameter("degree"), NON_NEGATIVE)
        check_number("coef0", self._parameter("coef0"), FINITE)

    def _parameter(self, name: str) -> Any:
        """One of a named kernel's."""
        return getattr(self, name)

    def _refuse_unused_arguments(self) -> None:
        # None stands for "linear", which ignores them in scikit-learn too. A subclass may build its kernel from them.
        if self._kernel_argument is None or not type(self).__init__.__module__.startswith("kcore."):
            return
        for name, unset in self._UNSET.items():
            if isinstance(value := getattr(self, name), np.ndarray) or value not in unset:
                raise ValueError(
                    f"{name}={value!r} has no effect on {self._kernel_argument!r}, which holds its own parameters. "
                    "Set them on the kernel, or by names such as kernel__gamma."
                )

    def _read_rows(self, X: Any) -> Sample:
        """Start a fit, and read all of X."""
        self._start_fit()
        return self._read_training(X) if self._form == "kernel" else Sample("X", self._read_array(X, reset=True))

    def _kernel_on(self, sample: Sample, rows: np.ndarray) -> tuple[Kernel, Sample]:
        """The kernel and its input for these rows, as if X had no others. Unless it is precomputed, set `kernel_`."""
        if self._form == "precomputed":
            values = symmetric(sample.data)
            kernel, numbers = on_row_numbers(lambda rows, columns: values[np.ix_(rows, columns)], len(values))
            return kernel, Sample("X", numbers[rows])
        own = sample if len(rows) == len(sample) else Sample("X", take_rows(sample, rows, shares_objects=True))
        if self._form == "kernel":
            return self.kernel_, own if own is sample else read_rows(fit_on(self.kernel_, own), "X", own)
        if self._form == "name":
            self.kernel_ = kernel_named(
                self._kernel_argument, self._gamma_for(own.data), *map(self._parameter, ("degree", "coef0"))
            )
        else:  # dense rows go as objects, which keep their dtype
            self.kernel_ = kernel_of_metric(
                self._kernel_argument, copied(self.kernel_params or {}), not sparse.issparse(own.data)
            )
        return self.kernel_, own

    def _gamma_for(self, X: Any) -> float:
        if (gamma := self._parameter("gamma")) is None:
            return 1.0 if self._kernel_argument == "chi2" else 1 / X.shape[1]
        check_number("gamma", gamma, NON_NEGATIVE)
        return gamma

    def _read_array(self, X: Any, reset: bool = False) -> Any:
        """Read X as scikit-learn does, into a finite array or CSR. It is float64, except for a function of rows."""
        if sparse.issparse(X) and self._form == "precomputed":
            raise TypeError("Sparse precomputed kernels are not supported. Pass a dense matrix, or the kernel itself.")
        X, dtype = as_csr(X) if sparse.issparse(X) else X, "numeric" if self._form == "function" else np.float64
        X = self._read_numbers(X, reset, self._form == "precomputed", accept_sparse="csr", dtype=dtype, order="C")
        if reset and self._form == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed kernel must be a square matrix of the training rows, not {X.shape}")
        return X

    def _against_training(self, X: Any) -> BoundKernel:
        if self._form == "kernel":
            return super()._against_training(X)
        X = self._read_array(X)
        is_for_objects = sparse.issparse(X) and getattr(self.kernel_, "objects", False)
        return bound_against(self._reference(), X.toarray() if is_for_objects else X)

    def _queries(self, X: Any) -> Queries | None:
        return None if self._form in ("precomputed", "function") else super()._queries(X)

    def _apply(self, X: Any, weights: np.ndarray, fallback: str) -> np.ndarray:
        return self._read_array(X) @ weights if self._form == "precomputed" else super()._apply(X, weights, fallback)
