"""The Fisher kernel."""

from typing import Any

import numpy as np

from kcore._graph.encodings import Encoding
from kcore._graph.nodes import Node
from kcore._graph.terms import DOT
from kcore._graph.vectors import Vectors
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import POSITIVE, Choice, Number, same_value
from kcore._kernel.properties import PSD, Traits
from kcore._prepare.models import Mixture
from kcore._prepare.points import Points
from kcore.kernels.latent.base import OnModel, seen_through


class Fisher(OnModel):
    """The Fisher kernel, which compares rows by the gradient u of a fitted model's log-likelihood.

    `k(x, y) = u(x)' (F + ridge I)^-1 u(y)`, where F is the Fisher information. `fit` estimates F as the mean of `u u'`
    over the training rows. It doesn't change the model.

    Parameters
    ----------
    model : GaussianMixture, CategoricalHMM or dict
        A model that is already fitted. A dict for a mixture has the keys `weights`, `means`, `covariances` and
        optionally `covariance_type`. One for a single Gaussian has `mean` and `covariance`, and one for a hidden
        Markov model has `start`, `transitions` and `emissions`.
    alphabet : str or list, optional
        A hidden Markov model's symbols, in the order of its emissions. The default is 0, 1, 2 and so on.
    information : {"empirical", "identity"}
        "empirical" uses the estimated F. With "identity" the kernel is `u(x)' u(y)`, which needs no fit and ignores
        `ridge`.
    ridge : float
        The number added to the diagonal of F. It is needed because probabilities sum to 1, which makes F singular.

    Examples
    --------
    >>> Fisher({"mean": 0, "covariance": 1}, information="identity")([[1], [2]])
    array([[ 1.,  2.],
           [ 2., 13.]])
    """

    information = Choice("empirical", "identity", default="empirical", shapes_fit=True)
    ridge = Number(POSITIVE, default=1e-6, is_learned=True)
    _TRAITS = Traits(PSD)

    def _scores(self, inputs: Inputs, model: Any, labels: Any = None) -> Vectors:
        if isinstance(model, Mixture):
            # A model without column names takes those of the table that F was learned on.
            model = model._replace(labels=model.labels or labels)
        return seen_through(inputs, model, self.alphabet, "scores")

    def _needs_fit(self) -> bool:
        return self.information != "identity"

    def _fit(self, inputs: Inputs) -> None:
        if not self._needs_fit() or inputs.keeps_fit_of(self):
            return super()._fit(inputs)
        model, side = self._read(), inputs.pair.x
        scores = side.get(self._scores(inputs, model).x)
        if not len(scores.values):
            raise ValueError("Fisher needs at least one row to fit on")
        self._fitted = {"model": list(model or ()), "labels": side.get(inputs.x).labels, **_information(scores)}

    def _build(self, inputs: Inputs) -> Node:
        model, fitted = self._read(), self._fitted
        if self.information == "identity":
            return self._scores(inputs, model).leaf(DOT)
        if fitted is None and not inputs.is_square:
            raise ValueError(
                "Fisher needs its information matrix to compare X with another Y. Call k.fit(X_train) first, or use "
                'GramTransformer, or pass information="identity".'
            )
        if fitted is not None and not same_value(fitted["model"], model):
            raise ValueError("Fisher's model has changed since the kernel was fitted; call k.fit(X_train) again")
        scores, ridge = self._scores(inputs, model, fitted and fitted["labels"]), inputs.coefficient(self, "ridge")
        information = fitted or Encoding(_information, scores.x)
        along_axes = scores.encoded(_along_axes, information)
        derivatives = tuple(
            (index, along_axes.encoded(_whitened, information, ridge.recipe, True)) for index, _ in ridge.exponents
        )
        return along_axes.encoded(_whitened, information, ridge.recipe, False, derivatives=derivatives).leaf(DOT)


def _along_axes(u: np.ndarray, information: dict[str, Any]) -> np.ndarray:
    """Project the scores on F's eigenvectors, and append the residual if the eigenvectors don't span the space."""
    axes = information["axes"]
    along = u @ axes.T
    return along if len(axes) == u.shape[1] else np.hstack([along, u - along @ axes])


def _whitened(along: np.ndarray, information: dict[str, Any], ridge: float, is_change: bool) -> np.ndarray:
    """Return (F + ridge)^-1/2 u or, if `is_change`, its derivative with respect to log(ridge)."""
    total = np.pad(information["variances"], (0, along.shape[1] - len(information["variances"]))) + ridge
    return along * (np.sqrt(1 / total) * (-ridge / total / 2 if is_change else 1))


def _information(points: Points) -> dict[str, np.ndarray]:
    """Return F's eigenpairs, from the SVD of the scores.

    Forming F would square the condition number, and with few rows F would be far larger than the scores.
    """
    scores = points.values
    if abs(scores).max(initial=0) > 1e150:
        row = abs(scores).max(axis=1).argmax()
        raise ValueError(f"X's row {row} is so far from Fisher's model that the information matrix overflows")
    R = np.linalg.qr(scores.astype(np.float64, copy=False), mode="r")
    _, singular, axes = np.linalg.svd(R, full_matrices=False)
    return {"axes": axes, "variances": singular**2 / max(len(scores), 1)}
