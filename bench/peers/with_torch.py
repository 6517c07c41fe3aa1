"""PyTorch on the CPU."""

import numpy as np
import torch


def rbf(X, Y, gamma):
    x, y = torch.from_numpy(X), torch.from_numpy(Y)

    @torch.inference_mode()
    def run():
        # The norms ride along as two more features, which leaves one product and one pass of exp.
        left = torch.column_stack([2 * gamma * x, -gamma * x.square().sum(1), x.new_ones(len(x))])
        right = torch.column_stack([y, y.new_ones(len(y)), -gamma * y.square().sum(1)])
        # NumPy asks for huge pages, so its arrays are faster to touch than PyTorch's own.
        out = torch.from_numpy(np.empty((len(X), len(Y)), X.dtype))
        return torch.mm(left, right.T, out=out).exp_().numpy()

    return {"PyTorch": run}


def rbf_with_backward(X, Y, W, gamma):
    def by_norms(x, y):
        left = torch.column_stack([2 * gamma * x, -gamma * x.square().sum(1), x.new_ones(len(x))])
        right = torch.column_stack([y, y.new_ones(len(y)), -gamma * y.square().sum(1)])
        return torch.mm(left, right.T).exp_()

    expressions = {
        "PyTorch (matmul)": by_norms,
        "PyTorch (cdist)": lambda x, y: (-gamma * torch.cdist(x, y) ** 2).exp(),
    }
    return {name: backward(expression, X, Y, W) for name, expression in expressions.items()}


def anova_with_backward(X, Y, W, gamma):
    def broadcast(x, y):
        return (x[:, None] - y).square().mul_(-gamma).exp_().sum(-1)

    def by_matmul(x, y):
        """Each feature's exponents are one product, so only the exponentials are kept for the backward pass."""
        left = torch.stack([2 * gamma * x, -gamma * x * x, torch.ones_like(x)], -1)
        right = torch.stack([y, torch.ones_like(y), -gamma * y * y], -1)
        total = x.new_zeros(len(x), len(y))
        for a, b in zip(left.unbind(1), right.unbind(1), strict=True):
            total += torch.mm(a, b.T).exp_()
        return total

    expressions = {"PyTorch (broadcast)": broadcast, "PyTorch (a matmul a feature)": by_matmul}
    return {name: backward(expression, X, Y, W) for name, expression in expressions.items()}


def backward(function, X, Y, W):
    """A call that computes function(X, Y), and returns the gradient in X of its products with W."""
    y, w = torch.from_numpy(Y), torch.from_numpy(W)

    def run():
        x = torch.from_numpy(X).requires_grad_()
        function(x, y).backward(w)
        return x.grad.numpy()

    return run
