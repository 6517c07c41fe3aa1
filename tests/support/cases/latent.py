"""Kernels from models with hidden states. Posteriors come from enumeration, and scores from complex steps."""

from itertools import product

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

import kcore as kc
from tests.support.case import Case

MARKOV = {
    "start": [0.6, 0.4],
    "transitions": [[0.7, 0.3], [0.4, 0.6]],
    "emissions": [[0.7, 0.1, 0.2], [0.2, 0.5, 0.3]],
}
MIXTURE = {
    "weights": [0.3, 0.7],
    "means": [[-1, 0.5], [0.8, 0]],
    "covariances": [[[1, 0.3], [0.3, 0.5]], [[0.6, -0.2], [-0.2, 1.5]]],
}


def sequences(rng, n):
    return [rng.integers(3, size=length).tolist() for length in rng.integers(1, 6, n)]


def points(rng, n):
    return rng.normal(size=(n, 2))


def state_paths(sequence, start, transitions, emissions):
    """Every path of states, and its joint probability with the sequence."""
    paths = np.array(list(product(range(len(start)), repeat=len(sequence))))
    moves = np.asarray(transitions)[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    return paths, np.asarray(start)[paths[:, 0]] * moves * np.asarray(emissions)[paths, sequence].prod(axis=1)


def frequencies(sequence, model=MARKOV):
    paths, joint = state_paths(sequence, **model)
    table = np.zeros(np.shape(model["emissions"]))
    np.add.at(table, (paths, sequence), joint[:, None] / joint.sum())
    return table.ravel() / len(sequence)


def markov_score(sequence):
    def log_likelihood(shift):
        shifts = np.split(shift, [2, 6])
        laws = [law * np.exp(part.reshape(np.shape(law))) for law, part in zip(MARKOV.values(), shifts, strict=True)]
        return np.log(state_paths(sequence, *(law / law.sum(axis=-1, keepdims=True) for law in laws))[1].sum())

    return np.array([log_likelihood(1e-30j * direction).imag * 1e30 for direction in np.eye(12)])


def posterior(X):
    joint = np.column_stack([w * multivariate_normal.pdf(X, m, S) for w, m, S in zip(*MIXTURE.values(), strict=True)])
    return joint / joint.sum(axis=1, keepdims=True)


def marginalized_markov(X, Y):
    return np.array([frequencies(x) for x in X]) @ np.array([frequencies(y) for y in Y]).T


def marginalized_mixture(X, Y):
    return np.einsum("ih,jh,ia,hab,jb->ij", posterior(X), posterior(Y), X, np.linalg.inv(MIXTURE["covariances"]), Y)


def marginalized_joint(X, Y):
    states = np.exp(-2 * 0.5 * (1 - np.eye(2)))
    return np.exp(-0.3 * cdist(X, Y, "sqeuclidean")) * (posterior(X) @ states @ posterior(Y).T)


TRAINING = sequences(np.random.default_rng(0), 20)


def fisher(X, Y):
    T, U, V = (np.array([markov_score(sequence) for sequence in each]) for each in (TRAINING, X, Y))
    return U @ np.linalg.solve(T.T @ T / len(T) + 0.01 * np.eye(12), V.T)


CASES = [
    Case("Marginalized-Markov", lambda d: kc.Marginalized(MARKOV), marginalized_markov, make_data=sequences),
    Case("Marginalized-mixture", lambda d: kc.Marginalized(MIXTURE), marginalized_mixture, make_data=points),
    Case(
        "Marginalized-joint",
        lambda d: kc.Marginalized(MIXTURE, joint=kc.TensorProduct(kc.RBF(0.3), kc.RBF(0.5))),
        marginalized_joint,
        make_data=points,
    ),
    Case("Fisher", lambda d: kc.Fisher(MARKOV, ridge=0.01).fit(TRAINING), fisher, make_data=sequences, learns=True),
]
