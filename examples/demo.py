"""Five Gram matrices of handwritten digits, an SVM on each, and the usual way to compute them beside."""

import time
from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

import kcore as kc

Gram = Callable[[np.ndarray], np.ndarray]

RBF_GAMMA = 0.25
ANOVA_GAMMA, ANOVA_DEGREE = 4.0, 3
TRUNCATED_RADIUS = 0.75
TRIANGULAR_RADIUS = 3.0


def sum_over_features(X: np.ndarray, term: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Sum term(x_i - y_i) a row at a time, which stays in cache, and for half of the pairs only."""
    K = np.empty((len(X), len(X)))
    for i, x in enumerate(X):
        K[i, i:] = K[i:, i] = term(X[i:] - x).sum(axis=1)
    return K


def sklearn_rbf(X: np.ndarray) -> np.ndarray:
    return rbf_kernel(X, gamma=RBF_GAMMA)


def numpy_anova(X: np.ndarray) -> np.ndarray:
    def term(D: np.ndarray) -> np.ndarray:
        return np.exp(np.negative(np.square(D, out=D), out=D), out=D)

    return sum_over_features(X * np.sqrt(ANOVA_GAMMA), term) ** ANOVA_DEGREE


def scipy_canberra(X: np.ndarray) -> np.ndarray:
    return 1 - squareform(pdist(X, "canberra") / X.shape[1])


def numpy_truncated(X: np.ndarray) -> np.ndarray:
    def term(D: np.ndarray) -> np.ndarray:
        return np.minimum(np.abs(D, out=D), TRUNCATED_RADIUS, out=D)

    return 1 - sum_over_features(X, term) / (TRUNCATED_RADIUS * X.shape[1])


def scipy_triangular(X: np.ndarray) -> np.ndarray:
    return 1 - squareform(np.minimum(pdist(X) / TRIANGULAR_RADIUS, 1))


CASES: list[tuple[str, Gram, str, Gram]] = [
    ("RBF", kc.RBF(RBF_GAMMA), "scikit-learn", sklearn_rbf),
    ("ANOVA", kc.ANOVA(ANOVA_GAMMA, degree=ANOVA_DEGREE), "NumPy", numpy_anova),
    ("Canberra", kc.Canberra(), "SciPy", scipy_canberra),
    ("Truncated", kc.Truncated(TRUNCATED_RADIUS), "NumPy", numpy_truncated),
    ("Triangular", kc.Triangular(TRIANGULAR_RADIUS), "SciPy", scipy_triangular),
]


def timed(gram: Gram, X: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the matrix and the best of three times, in milliseconds. A call that takes half a second runs once."""
    time.sleep(0.2)  # Lets the previous library's worker threads stop spinning.
    times: list[float] = []
    while len(times) < 3 and min(times, default=0) < 0.5:
        K = np.empty(0)  # Frees the last result off the clock.
        start = time.perf_counter()
        K = gram(X)
        times.append(time.perf_counter() - start)
    return K, 1e3 * min(times)


def held_out_accuracy(K: np.ndarray, labels: np.ndarray) -> float:
    train, test = train_test_split(np.arange(len(labels)), test_size=1 / 3, random_state=0, stratify=labels)
    K = K / K.diagonal().mean()  # One C then suits every kernel.
    svm = SVC(kernel="precomputed", C=10).fit(K[np.ix_(train, train)], labels[train])
    return svm.score(K[np.ix_(test, train)], labels[test])


def compare_on_digits() -> None:
    X, labels = load_digits(return_X_y=True)
    X = X / 16
    print(f"Gram matrices of {len(X):,} digits of {X.shape[1]} pixels; an SVM on each, a third held out.\n")
    print(f"{'kernel':<11}{'accuracy':>9}{'kcore':>12}{'the usual way':>26}{'speed-up':>10}{'difference':>12}")
    for name, kernel, library, usual in CASES:
        K, ours = timed(kernel, X)
        expected, theirs = timed(usual, X)
        difference = np.abs(K - expected).max() / np.abs(expected).max()
        print(
            f"{name:<11}{held_out_accuracy(K, labels):>9.1%}{ours:>9.1f} ms{library:>15}{theirs:>8.1f} ms"
            f"{theirs / ours:>9.1f}x{difference:>12.0e}"
        )
    print("\n(difference: the largest between the two matrices, relative to their largest entry)")


def compare_far_from_origin() -> None:
    x, y = [[1.7e9]], [[1.7e9 + 3]]
    print("RBF(gamma=0.1) of two Unix times, three seconds apart:")
    print(f"  exp(-0.9)     {np.exp(-0.9):.15f}")
    print(f"  kcore         {kc.RBF(0.1)(x, y)[0, 0]:.15f}")
    print(f"  scikit-learn  {rbf_kernel(x, y, gamma=0.1)[0, 0]:.15f}")


if __name__ == "__main__":
    kc.show_config()
    print()
    compare_on_digits()
    print()
    compare_far_from_origin()
