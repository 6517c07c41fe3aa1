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
