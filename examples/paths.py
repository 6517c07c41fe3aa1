"""Design a kernel as a graph: each path from start to finish is one way for features to interact.

The target is scikit-learn's Friedman #1, 10 sin(pi x0 x1) + 20 (x2 - 1/2)^2 + 10 x3 + 5 x4 + noise. A chain of two
edges lets x0 and x1 interact, and parallel branches let the other features add up. Run: python examples/paths.py
"""

import numpy as np
from scipy.linalg import solve
from sklearn.datasets import make_friedman1

import kcore as kc

RIDGES = np.geomspace(1e-4, 10, 11)


def designed_kernel() -> kc.Kernel:
    edges = {
        ("start", "pair"): kc.RBF(2).on([0]),
        ("pair", "finish"): kc.RBF(2).on([1]),
        ("start", "curve"): kc.RBF(2).on([2]),
        ("curve", "finish"): kc.Constant(1),
        ("start", "finish"): kc.Linear().on([3, 4]),
    }
    return kc.Paths(edges, "start", "finish")


def squared_error(k: kc.Kernel, X: np.ndarray, y: np.ndarray, n_train: int, ridge: float) -> float:
    """Of kernel ridge regression on the first rows, measured on the rest."""
    mean = y[:n_train].mean()
    weights = solve(k(X[:n_train]) + ridge * np.eye(n_train), y[:n_train] - mean, assume_a="pos")
    return float(np.mean((k(X[n_train:], X[:n_train]) @ weights + mean - y[n_train:]) ** 2))


def main() -> None:
    X, y = make_friedman1(1150, n_features=5, noise=1, random_state=0)
    print("Test error after 150 training rows; the noise alone gives 1.00")
    families = {"one RBF": [kc.RBF(gamma) for gamma in (0.1, 0.3, 1, 3)], "designed paths": [designed_kernel()]}
    for name, kernels in families.items():
        candidates = [(k, ridge) for k in kernels for ridge in RIDGES]
        k, ridge = min(candidates, key=lambda each: squared_error(each[0], X[:150], y[:150], 100, each[1]))
        print(f"{name:>15}: {squared_error(k, X, y, 150, ridge) ** 0.5:.2f}")


if __name__ == "__main__":
    main()
