"""Marginalized and Fisher kernels."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hmmlearn.hmm import CategoricalHMM, MultinomialHMM
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse, special, stats
from sklearn.mixture import GaussianMixture

import kcore as kc
from tests.support.cases.latent import MARKOV, MIXTURE, TRAINING, frequencies, markov_score, posterior
from tests.support.platforms import or_out_of_range

KINDS = ["full", "tied", "diag", "spherical"]
X, Y = np.random.default_rng(0).normal(size=(2, 30, 2)) @ [[1, 0.5], [0, 1]]


def mixture(kind, data=X):
    return GaussianMixture(2, covariance_type=kind, random_state=0).fit(data)


def matrices(model):
    S, kind = model.covariances_, model.covariance_type
    return S if kind == "full" else [S, S] if kind == "tied" else [np.eye(2) * variances for variances in S]


def hmm(parameters, cls=CategoricalHMM):
    model = cls(len(parameters["start"]), implementation="scaling")
    model.startprob_, model.transmat_, model.emissionprob_ = map(np.array, parameters.values())
    return model


@pytest.mark.parametrize("kind", KINDS)
def test_marginalized_mixture_uses_scikit_learns_posteriors(kind):
    model = mixture(kind)
    P, Q = model.predict_proba(X), model.predict_proba(Y)
    expected = np.einsum("ih,jh,ia,hab,jb->ij", P, Q, X, np.linalg.inv(matrices(model)), Y)
    plain = {"weights": model.weights_, "means": model.means_, "covariances": model.covariances_}
    for given in (model, plain | {"covariance_type": kind}):
        assert_allclose(kc.Marginalized(given)(X, Y), expected, atol=1e-11)


@pytest.mark.parametrize("kind", KINDS)
def test_mixture_scores_match_finite_differences(kind):
    model = mixture(kind)
    # Symmetric roots, where kcore has Cholesky's: the kernel must not depend on the choice.
    roots = [linalg.sqrtm(S) for S in matrices(model)]
    basis = [np.eye(2)] if kind == "spherical" else [np.diag([1, 0]), np.diag([0, 1])]
    basis += [np.array([[0, 1], [1, 0]]) / 2**0.5] * (kind in ("full", "tied"))

    def log_likelihood(shift):
        weights = special.softmax(np.log(model.weights_) + shift[:2])
        stretches = np.broadcast_to(np.tensordot(shift[6:].reshape(-1, len(basis)), basis, 1), (2, 2, 2))
        parts = zip(weights, model.means_ + shift[2:6].reshape(2, 2), roots, stretches, strict=True)
        return np.log(sum(w * stats.multivariate_normal.pdf(X, m, L @ linalg.expm(2 * S) @ L) for w, m, L, S in parts))

    steps = 1e-5 * np.eye(6 + len(basis) * (1 if kind == "tied" else 2))
    U = np.column_stack([(log_likelihood(step) - log_likelihood(-step)) / 2e-5 for step in steps])
    assert_allclose(kc.Fisher(model, information="identity")(X), U @ U.T, atol=1e-6)
    for n in (4, 30):  # fewer rows than scores, and more
        expected = U @ np.linalg.solve(U[:n].T @ U[:n] / n + 0.1 * np.eye(len(steps)), U.T)
        assert_allclose(kc.Fisher(model, ridge=0.1).fit(X[:n])(X), expected, atol=1e-5)


def test_markov_scores_match_the_likelihoods_derivatives():
    U = np.array([markov_score(sequence) for sequence in TRAINING])
    assert_allclose(kc.Fisher(hmm(MARKOV), information="identity")(TRAINING), U @ U.T, atol=1e-12)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:hmmlearn")
def test_long_sequences_agree_with_hmmlearn():
    model, sequences = hmm(MARKOV), np.random.default_rng(0).integers(3, size=(2, 100_000))
    features = np.array([(model.predict_proba(s[:, None]).T @ np.eye(3)[s]).ravel() / len(s) for s in sequences])
    assert_allclose(kc.Marginalized(model)(sequences), features @ features.T, atol=1e-12)


def test_a_state_that_scaling_would_lose_comes_back():
    """Each half favours one state by 9^2000, so the two are equally likely throughout."""
    model = {"start": [0.5, 0.5], "transitions": np.eye(2), "emissions": [[0.9, 0.1], [0.1, 0.9]]}
    K = kc.Marginalized(model)([[0] * 2000 + [1] * 2000], [[0] * 2000])
    assert_allclose(K, 0.25, atol=1e-9)


def test_tiny_and_zero_probabilities_agree_with_enumeration():
    model = MARKOV | {
        "start": [1, 0],
        "transitions": [[1, 1e-200], [0, 1]],
        "emissions": [[0.5, 0.5, 0], [0.2, 0.5, 0.3]],
    }
    features = np.array([frequencies(sequence, model) for sequence in ([0, 1, 0, 2, 1], [1, 0])])
    assert_allclose(kc.Marginalized(model)([[0, 1, 0, 2, 1], [1, 0]]), features @ features.T, atol=1e-12)


def test_forms_of_sequences_agree():
    lists = [[0, 2, 1], [], [1]]
    k, expected = kc.Marginalized(MARKOV), kc.Marginalized(MARKOV, alphabet="abc")(["acb", "", "b"])
    assert_array_equal(expected[1], 0)
    columns = [np.array(sequence, np.uint8).reshape(-1, 1) for sequence in lists]
    for form in (lists, columns, [np.array(s, float) for s in lists], pd.Series(lists), pl.Series(lists)):
        assert_array_equal(k(form), expected)
    assert_array_equal(k.on("s")(pl.DataFrame({"s": lists, "id": [1, 2, 3]})), expected)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.array([0, 3]), "has 3 at position 1"),
        (np.array([0, -1]), "has -1 at position 1"),
        ([0.5], "has 0.5 at position 0"),
        (np.ma.masked_equal([0, 1], 1), "has None at position 1"),
        ("01", "alphabet="),
        (None, "must be a sequence"),
        ([0, 1, 2], "probability 0 under the model from position 2"),
    ],
)
def test_bad_sequences_are_refused_by_row(bad, message):
    with pytest.raises((ValueError, TypeError), match=f"Y's row 1 .*{message}"):
        kc.Marginalized(MARKOV | {"emissions": [[0.5, 0.5, 0], [0.1, 0.9, 0]]})([[0]], [[1], bad])


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (GaussianMixture(), {}, "fitted"),
        (hmm(MARKOV, MultinomialHMM), {}, "CategoricalHMM"),
        (MARKOV | {"transitions": [[0.7, 0.4], [0.3, 0.6]]}, {}, "transitions must be probabilities.*row 0"),
        (MARKOV | {"start": [1]}, {}, "1 x 1"),
        (MIXTURE | {"covariances": np.eye(2)}, {}, "covariance_type"),
        (MARKOV, {"alphabet": "ab"}, "2 symbols"),
        (MARKOV, {"alphabet": "aab"}, "distinct"),
        (MIXTURE, {"alphabet": "ab"}, "only for"),
        (MIXTURE, {"joint": kc.RBF()}, "TensorProduct"),
        (MARKOV, {"joint": max}, "no joint"),
    ],
)
def test_bad_models_are_refused(model, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        kc.Marginalized(model, **options)


def test_any_posterior_and_joint_kernel():
    def joint(A, h, B, g):
        return np.cos(A[:, :1] * (h + 1) - B[:, 0] * (g + 1))

    P, Q = posterior(X), posterior(Y)
    expected = sum(np.outer(P[:, h], Q[:, g]) * joint(X, h, Y, g) for h in range(2) for g in range(2))
    assert_allclose(kc.Marginalized(posterior, joint=joint)(X, Y), expected, atol=1e-12)
    assert_allclose(kc.Marginalized(posterior)(X, Y), P @ Q.T, atol=1e-12)
    assert kc.Marginalized(posterior, joint=joint).definiteness() == "unknown"
    with pytest.raises(ValueError, match="posterior of X must be probabilities"):
        kc.Marginalized(np.abs)(X)


@pytest.mark.parametrize(
    "k",
    [
        kc.Marginalized(MIXTURE, joint=2 * kc.TensorProduct(kc.RBF().exp(0.5), kc.Linear() + 0.3)),
        kc.Fisher(MIXTURE, ridge=0.3).fit(Y),
    ],
    ids=["joint", "ridge"],
)
def test_gradient_matches_finite_differences(k):
    gradient = k(X, eval_gradient=True)[1]
    assert gradient.shape[2] == k.n_dims > 0
    for i, step in enumerate(1e-6 * np.eye(k.n_dims)):
        slope = (k.clone_with_theta(k.theta + step)(X) - k.clone_with_theta(k.theta - step)(X)) / 2e-6
        assert_allclose(gradient[:, :, i], slope, atol=1e-7)


def test_fisher_learns_only_in_fit():
    k = kc.Fisher(MIXTURE)
    assert_allclose(k(X), copy.copy(k).fit(X)(X), atol=1e-9)
    with pytest.raises(ValueError, match=r"fit.*GramTransformer"):
        k(X, Y)
    assert k.fit(X).set_params(ridge=0.1)(X, Y).shape == (30, 30)
    with pytest.raises(ValueError, match="fit"):
        k.set_params(model=mixture("diag"))(X, Y)


def test_a_refitted_model_is_followed_or_refused():
    model = mixture("full")
    marginalized, fisher = kc.Marginalized(model), kc.Fisher(model).fit(X)
    twin = pickle.loads(pickle.dumps(fisher))
    assert twin == fisher
    assert_array_equal(twin(X, Y), fisher(X, Y))
    model.fit(Y)
    assert_array_equal(marginalized(X), kc.Marginalized(copy.deepcopy(model))(X))
    with pytest.raises(ValueError, match="has changed"):
        fisher(X, Y)
    assert twin != fisher.fit(X)


def test_a_refitted_model_must_still_fit_the_alphabet():
    model = hmm(MARKOV)
    kernels = [cls(model, alphabet="abc") for cls in (kc.Marginalized, kc.Fisher)]
    model.emissionprob_ = np.full((2, 2), 0.5)
    for k in kernels:
        with pytest.raises(ValueError, match="3 symbols, but the model emits 2"):
            k(["abc"])


def test_forms_of_points_agree():
    frame = pd.DataFrame(X, columns=["a", "b"])
    for k in (kc.Marginalized(mixture("full", frame)), kc.Fisher(MIXTURE, ridge=0.1).fit(frame)):
        assert_array_equal(k(frame[["b", "a"]]), k(X))
        assert_array_equal(k(sparse.csr_array(X)), k(X))
        assert k(X.astype(np.float32)).dtype == np.float32
        with pytest.raises(ValueError, match="3 features"):
            k(np.ones((2, 3)))


@or_out_of_range()
def test_a_distant_point_still_has_a_posterior():
    k = kc.Marginalized(MIXTURE, joint=kc.TensorProduct(kc.Constant(1), kc.Linear()))
    assert_array_equal(k([[1e200, 0]]), 1)
