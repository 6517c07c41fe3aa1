"""The support vector classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_random_state

from kcore._kernel.parameters import check_choice, check_flag, check_number
from kcore._machine import require_memory
from kcore._solvers.svm import machines, pairs
from kcore._solvers.svm.probabilities import coupled, fit_sigmoids
from kcore.sklearn._arguments import read_labels, read_weights
from kcore.sklearn._machine import PENALTY, SupportVectorMachine, scaled

_BYTES_PER_PAIR, _BYTES_PER_COEFFICIENT = 150, 100  # while training


class SVC(ClassifierMixin, SupportVectorMachine):
    """A support vector classifier on any kernel and any data. A drop-in replacement for `sklearn.svm.SVC`.

    Memory is linear in the number of rows, plus `cache_size`. More than two classes are trained one against one.

    Parameters
    ----------
    C : float
        The penalty on a row that is within the margin, or on the wrong side.
    kernel : Kernel, str or callable
        With a kcore kernel, X is any input that the kernel takes, and a copy of the kernel is fitted on the training
        rows. The other choices are "linear", "poly", "rbf", "sigmoid", "precomputed", or a function of two blocks of
        rows that returns their matrix.
    degree : int
        The degree of "poly".
    gamma : float, "scale" or "auto"
        The scale of "rbf", "poly" and "sigmoid". "scale" is `1 / (n_features * X.var())`, and "auto" is
        `1 / n_features`.
    coef0 : float
        The constant term of "poly" and "sigmoid".
    shrinking : bool
        Whether rows that are far from the margin may be set aside until the others have converged.
    probability : bool
        Whether to offer `predict_proba` and `predict_log_proba`. They need a five-fold cross-validation, so the fit
        takes a few times as long. The default, "deprecated", is scikit-learn's and means False.
    tol : float
        The violation of the optimality conditions at which to stop, as in LIBSVM.
    cache_size : float
        The maximum memory for stored kernel values, in MiB.
    class_weight : dict or "balanced", optional
        Multiplies C for each class.
    verbose : bool
        Print the number of steps for each pair of classes.
    max_iter : int
        The maximum number of steps for each pair of classes, or -1 for no limit. A step moves two coefficients.
    decision_function_shape : {"ovr", "ovo"}
        Whether `decision_function` has a column for each class, or for each pair of classes.
    break_ties : bool
        Whether a tied vote goes to the more confident class, rather than to the first.
    random_state : int, RandomState or None
        Seeds the folds behind `predict_proba`. None stands for 0, so that a fit always gives the same result.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    class_weight_ : ndarray of shape (n_classes,)
        The multiplier of C for each class.
    support_ : ndarray of shape (n_support_vectors,)
        The row numbers of the support vectors, grouped by class.
    support_vectors_ : same kind as X
        A copy of those rows. It is empty for "precomputed".
    n_support_ : ndarray of shape (n_classes,)
        The number of support vectors in each class.
    dual_coef_ : ndarray of shape (n_classes - 1, n_support_vectors)
        Each support vector's coefficient against each of the other classes, in scikit-learn's layout.
    intercept_ : ndarray of shape (n_pairs,)
        The constant in the decision function of each pair of classes.
    n_iter_ : ndarray of shape (n_pairs,)
        The number of steps for each pair of classes.
    probA_, probB_ : ndarray of shape (n_pairs,)
        The sigmoid of each pair of classes, as in LIBSVM. They are empty without `probability=True`.
    coef_ : ndarray of shape (n_pairs, n_features)
        The weights of the features, for a linear kernel only.
    kernel_ : Kernel
        The fitted kernel. It is absent for "precomputed" and for functions.
    fit_status_ : int
        1 if the solver stopped early, and otherwise 0.
    shape_fit_ : tuple
        The shape of the training data.

    Examples
    --------
    >>> import kcore as kc
    >>> table = {"age": [20, 25, None, 60], "city": ["Oslo", "Oslo", "Lima", "Lima"]}
    >>> model = SVC(kernel=kc.Gower()).fit(table, ["no", "no", "yes", "yes"])
    >>> model.predict({"age": [55], "city": [None]}).tolist()
    ['yes']
    """

    _FITTED = (*SupportVectorMachine._FITTED, "_calibrator")
    #: A classifier whose probabilities stand in for this one's. A migrated model may have one.
    _calibrator: Any = None

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = "deprecated",
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
    ) -> None:
        self.C, self.kernel, self.degree, self.gamma, self.coef0 = C, kernel, degree, gamma, coef0
        self.shrinking, self.tol, self.cache_size, self.max_iter = shrinking, tol, cache_size, max_iter
        self.probability, self.class_weight, self.verbose = probability, class_weight, verbose
        self.decision_function_shape, self.break_ties = decision_function_shape, break_ties
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the classifier. `sample_weight` multiplies each row's C; rows of weight 0 or less are left out."""
        self._check_own_arguments()
        settings, sample = self._settings(), self._read_rows(X)
        labels = read_labels("SVC", y, len(sample))
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if (n_classes := len(self.classes_)) < 2:
            raise ValueError(f"SVC needs more than one class, but y has 1 class: {self.classes_.tolist()[0]!r}")
        require_memory(
            n_classes * (_BYTES_PER_PAIR * (n_classes - 1) / 2 + _BYTES_PER_COEFFICIENT * len(labels)),
            f"Training a machine for each pair of {n_classes:,} classes",
            "If y holds quantities, use SVR. Otherwise merge or drop the rare classes.",
        )
        weights = read_weights(sample_weight, len(labels), drops_negative=True)
        self.class_weight_ = self._weights_of_classes(labels, codes[weights > 0])
        bounds = scaled(self.C, weights * self.class_weight_[codes])
        rows = np.flatnonzero(bounds)
        sizes = np.bincount(codes[rows], minlength=n_classes)
        if np.count_nonzero(sizes) < 2:
            raise ValueError("SVC needs more than one class, but all rows of positive weight belong to the same class")

        training = self._training(sample, rows)
        matrix, class_pairs = training.matrix(n_classes), pairs.ClassPairs(codes[rows], sizes)
        solutions = machines.one_against_one(matrix, class_pairs, bounds[rows], settings)
        self.probA_ = self.probB_ = np.empty(0)
        if self._wants_probabilities():
            random = check_random_state(0 if self.random_state is None else self.random_state)
            self.probA_, self.probB_ = fit_sigmoids(
                matrix, class_pairs, bounds[rows], weights[rows], solutions, settings, random
            )
        if n_classes == 2:  # scikit-learn's one decision is positive for the second class
            solutions = solutions.negated()
        self.n_iter_ = solutions.n_steps
        self._keep(training, *class_pairs.gather(solutions.coefficients), solutions)
        return self

    def _check_own_arguments(self) -> None:
        check_number("C", self.C, PENALTY)
        check_flag("break_ties", self.break_ties)
        check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        if self.probability != "deprecated":
            check_flag("probability", self.probability)

    def _weights_of_classes(self, labels: np.ndarray, present: np.ndarray) -> np.ndarray:
        """`present` has the class number of each row of positive weight."""
        weights = np.ones(len(self.classes_))
        if isinstance(self.class_weight, str):
            classes = np.unique(present)
            weights[classes] = compute_class_weight(self.class_weight, classes=classes, y=present)
        elif self.class_weight is not None:
            weights = compute_class_weight(self.class_weight, classes=self.classes_, y=labels)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(f"class_weight must be finite and not negative, not {self.class_weight!r}")
        return weights

    def _wants_probabilities(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the decision values for the rows of X.

        With two classes there is one value per row, which is positive for the second class. With more,
        `decision_function_shape` sets the columns.
        """
        self._check_fitted()
        if len(self.classes_) == 2:
            return self._decide(X)
        if self.decision_function_shape == "ovo":
            return self._decide(X, np.asarray)
        return self._decide(X, lambda decisions: pairs.scores(decisions, len(self.classes_)))

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's class: the one that wins the most one-against-one votes."""
        self._check_fitted()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        if len(self.classes_) == 2:
            return self.classes_.take(self._decide(X) >= 0)
        if self.break_ties:
            return self.classes_.take(self.decision_function(X).argmax(axis=1))
        return self.classes_.take(self._decide(X, lambda decisions: pairs.winners(decisions, len(self.classes_))))

    def _has_probabilities(self) -> bool:
        if not self._wants_probabilities():
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities, a column for each class. Near a boundary they may disagree with `predict`."""
        self._check_fitted()
        if self._calibrator is not None:
            return self._calibrator.predict_proba(X)
        if not len(self.probA_):
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        n_classes = len(self.classes_)
        sign = -1 if n_classes == 2 else 1  # the sigmoid was fitted before the one decision was negated
        return self._decide(X, lambda decisions: coupled(sign * decisions, self.probA_, self.probB_, n_classes))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithms of `predict_proba`."""
        return np.log(self.predict_proba(X))
