"""The Fisher kernel."""

from typing import Any

import numpy as np

from kcore._core.codes import Term
from kcore._inputs.models import Mixture
from kcore._inputs.pair import Pair
from kcore._inputs.sample import Sample
from kcore._plan import ops
from kcore._plan.nodes import Node
from kcore._plan.vectors import Vectors
from kcore.kernels._parameters import POSITIVE, Choice, Number, same_value
from kcore.kernels.latent.base import OnModel, encoded
from kcore.kernels.latent.markov import MarkovView
from kcore.kernels.latent.mixture import MixtureView


class Fisher(OnModel):
    """k(x, y) = u(x)' (F + ridge I)^-1 u(y), where u is the gradient of the model's log-likelihood.

    `fit` learns F, the mean of u u' over the training rows. It doesn't change the model.

    Parameters
    ----------
    model : GaussianMixture, CategoricalHMM or dict
        Already fitted. A dict has the keys weights, means, covariances and optionally covariance_type; or start,
        transitions and emissions.
    alphabet : str or list, optional
        A hidden Markov model's symbols, in the order of its emissions. The default is 0, 1, 2 and so on.
    information : {"empirical", "identity"}
        With "identity", k(x, y) = u(x)' u(y), which needs no fit and ignores `ridge`.
    ridge : float
        F is singular, since probabilities sum to 1.

    Examples
    --------
    >>> Fisher({"mean": 0, "covariance": 1}, information="identity")([[1], [2]])
    array([[ 1.,  2.],
           [ 2., 13.]])
    """

    information = Choice("empirical", "identity", default="empirical", shapes_fit=True)
    ridge = Number(POSITIVE, default=1e-6, is_learned=True)

    def _scores(self, model: Any, pair: Pair, sample: Sample, fitted: Any = None) -> np.ndarray:
        if isinstance(model, Mixture):
            # A model without column names takes those of the table that F was learned on.
            labels = model.labels or (fitted and fitted["labels"])
            return MixtureView(model._replace(labels=labels), pair, sample).scores()
        return MarkovView(model, self.alphabet, pair, sample).scores()

    def _fit(self, pair: Pair) -> None:
        if self.information == "identity":
            return
        model = self._read()
        scores = self._scores(model, pair, pair.x)
        if not len(scores):
            raise ValueError("Fisher needs at least one row to fit on")
        self._fitted = {"model": list(model or ()), "labels": pair.labels, **_information(scores)}

    def _coordinates(self, pair: Pair) -> tuple[Vectors, np.ndarray]:
        """The scores along F's eigenvectors, and F's eigenvalue for each coordinate."""
        model, fitted = self._read(), self._fitted
        if fitted is None and pair.y is not pair.x:
            raise ValueError(
                "Fisher needs its information matrix to compare X with another Y. Call k.fit(X_train) first, or use "
                'GramTransformer, or pass information="identity".'
            )
        if fitted is not None and not same_value(fitted["model"], model):
            raise ValueError("Fisher's model has changed since the kernel was fitted; call k.fit(X_train) again")
        scores = encoded(pair, lambda sample: self._scores(model, pair, sample, fitted))
        information = fitted or _information(scores.x.values)
        axes, variances = information["axes"], information["variances"]
        if len(axes) == scores.n_features:
            return scores.encoded(lambda u: u @ axes.T), variances

        def with_remainder(u: np.ndarray) -> np.ndarray:
            along = u @ axes.T
            return np.hstack([along, u - along @ axes])

        return scores.encoded(with_remainder), np.pad(variances, (0, scores.n_features))

    def _weighted(self, pair: Pair, power: float) -> Node:
        """u' (ridge / (F + ridge))^power (F + ridge)^-1 u"""
        coordinates, variances = pair.once((id(self), "coordinates"), lambda: self._coordinates(pair))
        total = variances + self.ridge
        scales = np.sqrt((self.ridge / total) ** power / total)
        return coordinates.encoded(lambda u: u * scales).leaf(Term.DOT)

    def _lower(self, pair: Pair) -> Node:
        if self.information == "empirical":
            return self._weighted(pair, 0)
        model = self._read()
        return encoded(pair, lambda sample: self._scores(model, pair, sample)).leaf(Term.DOT)

    def _derivatives(self, pair: Pair, name: str) -> list[Node]:
        return [ops.affine(self._weighted(pair, 1), -1) if self.information == "empirical" else ops.constant(0)]


def _information(scores: np.ndarray) -> dict[str, np.ndarray]:
    """F's eigenpairs from the scores' SVD: forming F would square its condition, and its size if there are few rows."""
    if abs(scores).max(initial=0) > 1e150:
        row = abs(scores).max(axis=1).argmax()
        raise ValueError(f"X's row {row} is so far from Fisher's model that the information matrix overflows")
    triangle = np.linalg.qr(scores.astype(np.float64, copy=False), mode="r")
    _, singular, axes = np.linalg.svd(triangle, full_matrices=False)
    return {"axes": axes, "variances": singular**2 / max(len(scores), 1)}
