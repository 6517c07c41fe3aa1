"""Move a few points until they stand for a large sample, by minimising the maximum mean discrepancy (MMD)."""

import torch
from sklearn.datasets import make_moons

import kcore as kc
import kcore.torch

data = torch.from_numpy(make_moons(5000, noise=0.05, random_state=0)[0])
kernel = kcore.torch.Kernel(kc.RBF(0.5) + kc.RBF(10.0)).requires_grad_(False)  # the kernel's own parameters stay


def mean_similarity(X: torch.Tensor, Y: torch.Tensor) -> torch.Tensor:
    """The mean of the kernel matrix, which is never stored."""
    return kernel.product(X, Y, torch.ones(len(Y), dtype=Y.dtype)).sum() / (len(X) * len(Y))


within_data = mean_similarity(data, data)


def squared_mmd(points: torch.Tensor) -> torch.Tensor:
    return kernel(points).mean() - 2 * mean_similarity(points, data) + within_data


generator = torch.Generator().manual_seed(0)
points = torch.randn(100, 2, dtype=torch.float64, generator=generator).mul_(0.5).requires_grad_()
optimiser = torch.optim.Adam([points], lr=0.05)
for step in range(201):
    optimiser.zero_grad()
    loss = squared_mmd(points)
    loss.backward()
    optimiser.step()
    if step % 50 == 0:
        print(f"step {step:3}: squared MMD {loss.item():.5f}")

print(f"100 rows of the data, chosen at random: {squared_mmd(data[:100]).item():.5f}")
