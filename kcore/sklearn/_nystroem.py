"""Nyström features for a pipeline."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state

from kcore._kernel.ownership import kept_rows
from kcore._kernel.parameters import check_count
from kcore._machine import require_memory
from kcore._prepare.sample import Sample
from kcore._solvers.gram import Gram, finite_matrix
from kcore._solvers.landmarks.basis import refuse_unless_psd
from kcore._solvers.landmarks.features import features_of, inverse_root
from kcore.pairwise import kernel_metrics
from kcore.pairwise._arguments import threads_for
from kcore.sklearn._drop_in import DropIn
from kcore.sklearn._landmarks import with_zeros

_MANY_ROWS = 1000  # with more, it is quicker to compute all kernel values first
_DEFAULTS = {"gamma": None, "degree": 3, "coef0": 1}


class Nystroem(ClassNamePrefixFeaturesOutMixin, TransformerMixin, DropIn):
    """Features whose dot products approximate a kernel, for any linear model in a pipeline.

    It draws landmarks Z uniformly from the training rows, and a row's features are `k(x, Z) k(Z)^-1/2`. This class is
    a drop-in replacement for `sklearn.kernel_approximation.Nystroem`, and draws the same landmarks. The kernel must be
    positive semi-definite.

    Parameters
    ----------
    kernel : Kernel, str or callable
        With a kcore kernel, X is any input that the kernel takes, including tables and strings, and a copy of the
        kernel is fitted on the training rows. The other choices are a name from `pairwise.kernel_metrics`,
        "precomputed", or a function of two rows.
    gamma, coef0, degree : float, optional
        The parameters of a named kernel. The defaults are 1 / n_features, 1 and 3.
    kernel_params : dict, optional
        Further keyword arguments of a function, or parameters of a named kernel.
    n_components : int
        The number of landmarks, and of features. If X has fewer rows, all of them are landmarks.
    random_state : int, RandomState or None
        Seeds the choice of landmarks.
    n_jobs : int, optional
        The maximum number of threads to use. The default is `kcore.get_num_threads`.

    Attributes
    ----------
    components_ : same kind as X
        The landmarks.
    component_indices_ : ndarray of shape (n_components,)
        Their positions in X.
    normalization_ : ndarray of shape (n_components, n_components)
        The matrix `k(Z)^-1/2`.
    kernel_ : Kernel
        The fitted kernel. It is absent for "precomputed".

    Examples
    --------
    >>> import kcore as kc
    >>> Nystroem(kc.Linear(), n_components=1).fit([[1], [2]]).transform([[3]])
    array([[3.]])
    """

    _NAMES = tuple(kernel_metrics())
    _ROWS = "components_"
    _UNSET: ClassVar[dict[str, tuple[Any, ...]]] = DropIn._UNSET | {"degree": (None,), "coef0": (None,)}

    def __init__(
        self,
        kernel: Any = "rbf",
        *,
        gamma: float | None = None,
        coef0: float | None = None,
        degree: float | None = None,
        kernel_params: dict[str, Any] | None = None,
        n_components: int = 100,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel, self.kernel_params = kernel, kernel_params
        self.gamma, self.coef0, self.degree = gamma, coef0, degree
        self.n_components, self.random_state, self.n_jobs = n_components, random_state, n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _parameter(self, name: str) -> Any:
        if (own := getattr(self, name)) is None:
            return (self.kernel_params or {}).get(name, _DEFAULTS[name]) if self._form == "name" else _DEFAULTS[name]
        if self._form != "name":
            raise ValueError("Don't pass gamma, coef0 or degree to Nystroem with a function or a precomputed kernel")
        return own

    def fit(self, X: Any, y: Any = None) -> Self:
        """Draw the landmarks. y is ignored."""
        with threads_for(self.n_jobs):
            given = self._read_rows(X)
            self._parameter("gamma")  # called only to raise its error
            count = min(check_count("n_components", self.n_components), len(given))
            require_memory(32 * count**2, f"A fit on {count:,} landmarks", "Lower n_components.")
            kernel, sample = self._kernel_on(given, np.arange(len(given)))
            indices = check_random_state(self.random_state).permutation(len(given))[:count]
            refuse_unless_psd(Gram(kernel, sample))
            landmarks = kept_rows(kernel, sample, indices)
            own = Gram(kernel, Sample("X", landmarks)).bound.without_noise()
            self.normalization_ = inverse_root(kernel, finite_matrix(own))
        self.component_indices_, self._n_features_out = indices, count
        self._keep_rows(given.data[indices] if self._form == "precomputed" else landmarks)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the features of the rows. It warns if a row is outside the support of every landmark."""
        self._check_fitted()
        types = {str(each).lower() for each in getattr(X, "dtypes", [getattr(X, "dtype", None)])}
        weights, dtype = self.normalization_, np.float32 if types == {"float32"} else np.float64
        if self._form == "precomputed":
            weights = with_zeros(weights, self.component_indices_, self.n_features_in_)
        with threads_for(self.n_jobs):
            if self._form != "precomputed" and getattr(X, "shape", (0,))[0] > _MANY_ROWS:
                bound = self._against_training(X).in_float64()
                if not bound.is_compact:
                    return features_of(bound, weights, dtype)
            return self._apply(X, weights, "their features are 0").astype(dtype, copy=False)
