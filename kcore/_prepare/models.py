"""Gaussians, Gaussian mixtures and hidden Markov models, from dicts or other libraries' objects, as checked arrays."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from kcore._prepare.tables import is_dict

_SLACK = 1e-4  # for sums and symmetry: models fitted in float32 are this far off


class Mixture(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    #: One matrix per component, or one vector of variances if `covariance_type` is "diag" or "spherical".
    covariances: np.ndarray
    covariance_type: str
    labels: list[Hashable] | None = None


class HiddenMarkov(NamedTuple):
    start: np.ndarray
    transitions: np.ndarray
    emissions: np.ndarray


def read_model(subject: str, model: Any) -> Mixture | HiddenMarkov:
    """Read a model's parameters into new arrays, so that later changes to the model don't affect them."""
    if isinstance(model, Mapping):
        given = {key: value for key, value in model.items() if value is not None}  # struct columns pad with None
        if given.keys() == {"start", "transitions", "emissions"}:
            return _hidden_markov(subject, **given)
        if given.keys() - {"covariance_type"} == {"weights", "means", "covariances"}:
            return _mixture(subject, **given)
        if given.keys() == {"mean", "covariance"}:
            return _gaussian(subject, **given)
        raise ValueError(
            f"{subject} must have the keys mean and covariance; or weights, means, covariances and optionally "
            f"covariance_type; or start, transitions and emissions. It has {list(given)}."
        )
    if _has(model, "startprob_", "transmat_", "emissionprob_") and not _has(model, "n_trials"):  # not multinomial
        return _hidden_markov(subject, model.startprob_, model.transmat_, model.emissionprob_)
    if _has(model, "weights_", "means_", "covariances_", "covariance_type"):
        mixture = _mixture(subject, model.weights_, model.means_, model.covariances_, model.covariance_type)
        return mixture._replace(labels=list(model.feature_names_in_) if _has(model, "feature_names_in_") else None)
    if _has(model, "mean", "cov", "logpdf"):
        return _gaussian(subject, model.mean, model.cov)
    raise TypeError(
        f"{subject} must be a fitted GaussianMixture, a fitted CategoricalHMM or a dict of parameters, not {model!r}. "
        "For one Gaussian, use scipy.stats.multivariate_normal or a dict with the keys mean and covariance."
    )


def is_model(value: Any) -> bool:
    """Whether the value is meant as a model, valid or not, rather than as a row of numbers."""
    return _has(value, "fit") or _has(value, "logpdf") or is_dict(value)


def read_probabilities(subject: str, value: Any, ndim: int) -> np.ndarray:
    """Distributions along the last axis, rescaled to sum to 1 exactly."""
    values = _numbers(subject, value)
    if values.ndim != ndim or values.size == 0:
        raise ValueError(f"{subject} must be {ndim}-D and not empty, but has shape {values.shape}")
    totals = values.sum(axis=-1, keepdims=True)
    is_bad = (values < 0).any(axis=-1) | (abs(totals[..., 0] - 1) > _SLACK)
    if is_bad.any():
        row = int(np.argmax(is_bad))
        found = f"row {row} is {values[row]}" if ndim == 2 else f"they are {values}"
        raise ValueError(f"{subject} must be probabilities that sum to 1, but {found}")
    return values / totals


def _has(model: Any, *names: str) -> bool:
    """Models are known by their documented attributes, whichever library or class they come from."""
    return all(hasattr(model, name) for name in names)


def _numbers(subject: str, value: Any) -> np.ndarray:
    try:
        values = np.asarray(value)
        if values.dtype == object:  # Arrow and pandas nest arrays in arrays
            values = np.array(values.tolist())
    except ValueError:
        raise ValueError(f"{subject} must have rows of one length") from None
    if values.dtype.kind not in "biuf" or np.ma.is_masked(value):
        raise TypeError(f"{subject} must be real numbers, not {value!r}")
    if not np.isfinite(values).all():
        raise ValueError(f"{subject} must be finite, but has NaN or inf at {np.argwhere(~np.isfinite(values))[0]}")
    return values.astype(np.float64)


def _hidden_markov(subject: str, start: Any, transitions: Any, emissions: Any) -> HiddenMarkov:
    model = HiddenMarkov(
        read_probabilities(f"{subject}: start", start, 1),
        read_probabilities(f"{subject}: transitions", transitions, 2),
        read_probabilities(f"{subject}: emissions", emissions, 2),
    )
    n = len(model.start)
    if model.transitions.shape != (n, n) or len(model.emissions) != n:
        raise ValueError(
            f"{subject} starts in one of {n} states, so transitions must be {n} x {n} and emissions have {n} rows; "
            f"their shapes are {model.transitions.shape} and {model.emissions.shape}"
        )
    return model


def _gaussian(subject: str, mean: Any, covariance: Any) -> Mixture:
    mean, covariance = _numbers(f"{subject}: mean", mean), _numbers(f"{subject}: covariance", covariance)
    if mean.ndim > 1 or covariance.shape not in [(), (mean.size,), (mean.size, mean.size)]:
        raise ValueError(
            f"{subject} needs a vector for its mean, and one variance, one per feature or a matrix "
            f"for its covariance; their shapes are {mean.shape} and {covariance.shape}"
        )
    return _mixture(subject, [1], mean.reshape(1, -1), covariance[None], ("spherical", "diag", "full")[covariance.ndim])


def _mixture(subject: str, weights: Any, means: Any, covariances: Any, covariance_type: Any = "full") -> Mixture:
    weights = read_probabilities(f"{subject}: weights", weights, 1)
    means, covariances = _numbers(f"{subject}: means", means), _numbers(f"{subject}: covariances", covariances)
    if means.ndim != 2 or len(means) != len(weights) or means.size == 0:
        raise ValueError(
            f"{subject}: means must have a row for each of {len(weights)} weights, not shape {means.shape}"
        )
    n, d = means.shape
    shapes = {"full": (n, d, d), "tied": (d, d), "diag": (n, d), "spherical": (n,)}
    if covariances.shape != shapes.get(covariance_type):
        raise ValueError(
            f"{subject}: covariances of shape {covariances.shape} don't fit the covariance_type {covariance_type!r}; "
            f"the types and their shapes are {shapes}"
        )
    if covariance_type in ("full", "tied"):
        covariances = np.broadcast_to(_checked_matrices(subject, covariances.reshape(-1, d, d)), (n, d, d))
    elif (covariances <= 0).any():
        raise ValueError(f"{subject}: variances must be positive, but one is {covariances.min()}")
    else:
        covariances = np.broadcast_to(covariances.reshape(n, -1), (n, d))
    return Mixture(weights, means, covariances, covariance_type)


def _checked_matrices(subject: str, matrices: np.ndarray) -> np.ndarray:
    symmetric = matrices / 2 + matrices.mT / 2
    for index, matrix in enumerate(symmetric):
        try:
            np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            raise ValueError(
                f"{subject}: covariance matrix {index} is not positive definite; add a little to its diagonal"
            ) from None
        deviations = np.sqrt(np.diag(matrix))
        if (abs(matrices[index] - matrix) > _SLACK * np.outer(deviations, deviations)).any():
            raise ValueError(f"{subject}: covariance matrix {index} is not symmetric")
    return symmetric
