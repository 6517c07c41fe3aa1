"""Learn one gamma a feature by centred alignment, on data with and without planted noise features."""

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import kcore as kc
from kcore.sklearn import SVC


def compare(name: str, X: np.ndarray, y: np.ndarray, n_noise: int) -> None:
    n_real = X.shape[1]
    X = np.hstack([X, np.random.default_rng(0).normal(size=(len(X), n_noise))])
    train, test, y_train, y_test = train_test_split(X, y, train_size=min(len(X) // 2, 400), stratify=y, random_state=0)
    scaler = StandardScaler().fit(train)
    train, test = scaler.transform(train), scaler.transform(test)

    start = kc.RBF(np.full(X.shape[1], kc.median_gamma(train)))
    tuned = kc.learn_parameters(start, train, y_train, max_iter=1000)
    before, after = (SVC(kernel=k, C=10).fit(train, y_train).score(test, y_test) for k in (start, tuned))
    gamma = tuned.get_params()["gamma"]
    print(f"{name:15}{n_noise:6}{before:14.3f}{after:15.3f}{gamma[n_real:].sum() / gamma.sum():16.1%}")


if __name__ == "__main__":
    print(f"{'data':15}{'noise':>6}{'median gamma':>14}{'learned gammas':>15}{'gamma on noise':>16}")
    for load in (load_wine, load_breast_cancer, load_digits):
        for n_noise in (0, 50):
            compare(load.__name__.removeprefix("load_"), *load(return_X_y=True), n_noise)
