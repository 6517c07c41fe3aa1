"""Invent a kernel, check that it is positive semi-definite, and learn its parameters."""

import numpy as np
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import kcore as kc
from kcore.sklearn import SVC


def bumps(x: np.ndarray, y: np.ndarray, weights: np.ndarray, width: float) -> float:
    """Each feature votes with a bump that is flat on top, so that small differences don't count."""
    return np.sum(weights / (1 + ((x - y) / width) ** 4))


def bells(x: np.ndarray, y: np.ndarray, weights: np.ndarray, width: float) -> float:
    """The same with a rounded top. Each term is a Cauchy kernel, and sums of kernels are kernels."""
    return np.sum(weights / (1 + ((x - y) / width) ** 2))


X, y = load_wine(return_X_y=True)
X = np.hstack([X, np.random.default_rng(0).normal(size=(len(X), 60))])  # 13 real features, and 60 of noise
train, test, y_train, y_test = train_test_split(X, y, train_size=0.5, stratify=y, random_state=0)
scaler = StandardScaler().fit(train)
train, test = scaler.transform(train), scaler.transform(test)
parameters = {"weights": np.ones(X.shape[1]), "width": 1.0}

# One matrix can refute a kernel, but not prove it. Close points on few features are the hardest test.
line = np.linspace(0, 5, 50)[:, None]
for function in (bumps, bells):
    check = kc.check_psd(kc.Formula(function, parameters={"weights": 1.0, "width": 1.0})(line))
    print(f"{function.__name__}: PSD on a line? {bool(check)}. The least eigenvalue is {check.min_eigenvalue:.2g}.")

# Alignment ignores the kernel's scale, so without bounds the width could grow until all values are nearly equal.
start = kc.Formula(bells, parameters=parameters, declared="psd").with_bounds(weights=(1e-3, 1), width=(0.5, 3))
tuned = kc.learn_parameters(start, train, y_train, max_iter=1000)
for name, k in (("at the start", start), ("learned", tuned)):
    accuracy = SVC(kernel=k).fit(train, y_train).score(test, y_test)
    on_noise = k.weights[13:].sum() / k.weights.sum()
    print(f"{name}: width {k.width:.2f}, {on_noise:.0%} of the weight on noise, test accuracy {accuracy:.3f}")
