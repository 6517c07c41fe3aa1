"""KeOps on the CPU, compiled beforehand. It has only reductions, and never writes a matrix."""

import numpy as np
import torch
from pykeops.numpy import LazyTensor
from pykeops.torch import LazyTensor as TorchLazyTensor

from bench.peers.with_torch import backward


def intersection(X, Y):
    return _peers(X, Y, lambda x, y: (x - (x - y).relu()).sum(-1))


def cauchy(X, Y, width):
    return _peers(X, Y, lambda x, y: (1 / (1 + ((x - y) * (1 / width)) ** 2)).sum(-1))


def sine(X, Y, gamma):
    return _peers(X, Y, lambda x, y: (-gamma * ((x - y).sin() ** 2).sum(-1)).exp())


def laplace(X, Y, gamma):
    return _peers(X, Y, lambda x, y: (-gamma * (x - y).abs()).exp().sum(-1))


def logarithm(X, Y):
    return _peers(X, Y, lambda x, y: -(1 + (x - y) ** 2).log().sum(-1))


def _peers(X, Y, formula):
    """The row sums alone: the same arithmetic, and no matrix to write. So KeOps's time is a lower bound."""

    def run():
        return formula(LazyTensor(X[:, None]), LazyTensor(Y[None])).sum(1, backend="CPU").ravel()

    run()
    return {"KeOps (row sums only)": run}


def first_call(X, Y, width):
    """KeOps keeps what it compiles on disk, so the formula gets an integer constant that it hasn't seen."""
    unseen = int(np.random.default_rng().integers(2, 2**24))
    x, y = LazyTensor(X[:, None]), LazyTensor(Y[None])
    return (unseen / (1 + ((x - y) / width) ** 2)).sum(-1).sum(1, backend="CPU") / unseen


def rbf_product_with_backward(X, Y, V, G, gamma):
    v = torch.from_numpy(V)

    def product(x, y):
        squares = TorchLazyTensor(x[:, None]).sqdist(TorchLazyTensor(y[None]))
        return ((-gamma * squares).exp() * TorchLazyTensor(v[None])).sum(1, backend="CPU")

    run = backward(product, X, Y, G)
    run()
    return {"KeOps": run}
