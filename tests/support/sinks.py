"""One call of each sink of the core, for the tests of what they all promise."""

from functools import cache, partial

import numpy as np

import kcore as kc
from tests.support import scheduler
from tests.support.csr import by
from tests.support.neighbors import route as nearest_route


def nearest_by_tree(X):
    with nearest_route("tree"):
        return kc.RBF().nearest(X).indices


def tokens(X):
    return (4 * X).astype(np.intp)


K = kc.ANOVA(1)
NEAR = kc.Wendland(0.2).on([0, 1]) * K
NEAR_ON_SOME_AXIS = kc.Truncated(0.02).on([0, 1]) * K
IN_PYTHON = kc.Custom(K)
_rng = np.random.default_rng(0)
MARKOV = {
    "start": _rng.dirichlet(np.ones(16)),
    "transitions": _rng.dirichlet(np.ones(16), 16),
    "emissions": _rng.dirichlet(np.ones(4), 16),
}

#: From points in the unit cube, with two features or more, to an array.
SINKS = {
    "dense": lambda X: K(X),
    "dense by windows": lambda X: (IN_PYTHON + K)(X),
    "pairs": lambda X, k=K: np.stack([k.diag(X), k.paired(X, X[::-1])]),
    "csr by tree": lambda X: by("TreeSearch", NEAR.sparse, X).data,
    "csr by merge": lambda X: by("Merge", NEAR_ON_SOME_AXIS.sparse, X).data,
    "csr by scan": lambda X: by("Scan", K.sparse, X, threshold=0.95 * X.shape[1]).data,
    "csr by windows": lambda X: (IN_PYTHON + K).sparse(X, threshold=1.9 * X.shape[1]).data,
    "nearest by rounds": lambda X: K.nearest(X).indices,
    "nearest by stripes": lambda X: K.nearest(X[1:], X).indices,
    "nearest by tree": lambda X: nearest_by_tree(X),
    "conditionals": lambda X: kc.factor(K, X, ridge=1, neighbors=8).solve(X[:, 0]),
    "operator": lambda X: (K * K).operator(X) @ X[:, 0],
    "operator by tree": lambda X: by("TreeSearch", NEAR.operator(X).matvec, X[:, 0]),
    "blocks": lambda X: np.vstack([block for _, block in K.blocks(X, rows=len(X) // 2)]),
    "gradient": lambda X: K(X, eval_gradient=True)[1],
    "contract_gradient": lambda X: kc.contract_gradient(K, np.broadcast_to(1.0, (len(X), len(X))), X),
    "gradient in the points": lambda X: kc.contract_gradient(K, np.broadcast_to(1.0, (len(X), len(X))), X, wrt="X"),
    "formula": lambda X: kc.Formula(lambda x, y: np.sum(np.log1p(abs(x - y))))(X),
    "subsequence": lambda X: kc.Subsequence(2)(tokens(X[:200])),
    "global alignment": lambda X: kc.GlobalAlignment(1)(X[:200]),
    "forward-backward": lambda X: kc.Marginalized(MARKOV)(list(tokens(X))),
}


@cache
def _many_wide_rows(n_features):
    return np.random.default_rng(0).random((8000, n_features))


def long_call(name, n_features=1500):
    """A call of the sink that would take seconds."""
    options = {"k": kc.Sum(*map(kc.ANOVA, range(1, 400)))} if name == "pairs" else {}
    return partial(SINKS[name], _many_wide_rows(n_features), **options)


def run_on_enough_for_threads(name):
    """The sink's result, and the most threads that any of its jobs took."""
    n_rows = 20_000 if name == "pairs" else 2000 if name.endswith("tree") else 500
    X = np.random.default_rng(0).random((n_rows, 30))
    scheduler.take_largest_team()
    return SINKS[name](X), scheduler.take_largest_team()
