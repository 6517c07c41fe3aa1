"""What every later release must keep: public signatures, and pickles with their results.

`python -m tests.frozen.snapshot` adds what is new to the files here. It never changes an entry.
"""

import functools
import inspect
import itertools
import json
import pickle
from pathlib import Path

import numpy as np

import kcore
import kcore.dask
import kcore.plot
import kcore.sklearn
import kcore.torch
from tests.support.cases import ALL
from tests.support.cases.formula import cauchy
from tests.support.cases.latent import MIXTURE

FOLDER = Path(__file__).parent
MODULES = kcore, kcore.pairwise, kcore.scipy, kcore.sklearn, kcore.dask, kcore.plot, kcore.torch
X = np.random.default_rng(0).normal(size=(12, 3))


def parameters_of(function):
    return [
        [parameter.name, parameter.kind.name, None if parameter.default is parameter.empty else repr(parameter.default)]
        for parameter in inspect.signature(function).parameters.values()
    ]


def public_names():
    return {f"{module.__name__}.{name}": getattr(module, name) for module in MODULES for name in module.__all__}


def members_of(cls):
    """The public methods, properties and fields that kcore gives a class, each with its parameters if it has any."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("kcore")]
    names = {name for base in ours for name in vars(base)} | set(getattr(cls, "__dataclass_fields__", ()))
    found = {}
    for name in sorted(name for name in names if name == "__call__" or not name.startswith("_")):
        value = getattr(cls, name, None)
        # scikit-learn adds requests, which differ between its versions.
        if not name.endswith("_request"):
            found[name] = parameters_of(value) if inspect.isfunction(value) or inspect.ismethod(value) else []
    return found


def public_signatures():
    """Each public name and each member of a public class, with its parameters if it is called."""
    found, of_any_kernel = {}, members_of(kcore.Kernel)
    for name, value in public_names().items():
        is_called = inspect.isfunction(value) or (inspect.isclass(value) and value is not kcore.Definiteness)
        found[name] = parameters_of(value) if is_called else []
        if inspect.isclass(value):
            # A kernel's parameters are in its signature, and what it inherits is listed once.
            is_kernel = kcore.Kernel in value.__mro__[1:]
            listed = of_any_kernel | {parameter: [] for parameter in value._parameters} if is_kernel else {}
            found |= {f"{name}.{key}": each for key, each in members_of(value).items() if each != listed.get(key)}
    return found


def stored_objects():
    """name -> (an object, what to ask of it)"""
    objects = {case.name: (case.kernel(3), lambda k, case=case: k(case.data(5, 3))) for case in ALL if case.portable}
    return objects | other_kernels() | estimators() | stand_ins() | scattered_data() | on_many_rows() | results()


def other_kernels():
    """Those with callables that any Python can import, and state that the conformance cases lack."""
    words, bounded = ["kernel", "colonel", "kennel"], kcore.RBF(0.5).with_bounds(gamma=(0.1, 9)).named("near")
    by_name = kcore.RBF(0.5).on(["c", "a"]).fit(dict(zip("abc", X.T, strict=True)))
    return {
        "Custom": (kcore.Custom(np.inner, declared="psd"), lambda k: k.normalized()(X)),
        "Radial": (kcore.Radial(np.cos, length_scale=[2, 3, 4], compact=True), lambda k: k(X)),
        "Formula": (kcore.Formula(np.dot, declared="psd"), lambda k: k.normalized()(X)),
        "Formula-parameters": (
            kcore.Formula(cauchy, parameters={"width": [2, 3, 4]}).with_bounds(width=(1, 9)),
            lambda k: np.append(k(X), k.bounds),
        ),
        "Series": (kcore.RBF(0.5).series(functools.partial(pow, 0.5), 2), lambda k: k(X)),
        "Convolution-function": (kcore.Convolution(itertools.pairwise, [kcore.Spectrum(1)] * 2), lambda k: k(words)),
        "Convolution-substrings": (kcore.Convolution(("substrings", 3), kcore.Subsequence(2)), lambda k: k(words)),
        "Fisher-mixture": (kcore.Fisher(MIXTURE, ridge=0.01).fit(X[:, :2]), lambda k: k(X[:, 1:], X[:, :2])),
        "GlobalAlignment-fitted": (kcore.GlobalAlignment(band=2).fit(X), lambda k: k(X + 1, X)),
        "On-fitted": (by_name, lambda k: k(X)),
        "named-with-bounds": (2 * bounded, lambda k: np.append(k.bounds, k.get_params()["near__gamma"])),
    }


def estimators():
    k, y = kcore.RBF(0.5) + kcore.White(0.1), X[:, 0]
    return {
        "GramTransformer": (kcore.sklearn.GramTransformer(k, center=True).fit(X), lambda step: step.transform(X + 1)),
        "KernelRidge": (kcore.sklearn.KernelRidge(k, 0.1).fit(X, y), lambda model: model.predict(X + 1)),
        "KernelRidge-Gower": (kcore.sklearn.KernelRidge(kcore.Gower()).fit(X, y), lambda model: model.predict(X / 2)),
        **gaussian_processes(k, y),
        "GaussianProcessClassifier": (
            kcore.sklearn.GaussianProcessClassifier(optimizer=None).fit(X, y > 0),
            lambda model: model.predict_proba(X + 1),
        ),
        "KernelPCA": (kcore.sklearn.KernelPCA(k, n_components=2).fit(X), lambda model: model.transform(X + 1)),
        "NeighborsTransformer": (
            kcore.sklearn.NeighborsTransformer(k, neighbors=3).fit(X),
            lambda step: step.transform(X + 1).toarray(),
        ),
        "Reference": (k.against(X), lambda reference: reference(X + 1)),
        "Reference-Gower": (kcore.Gower().against({"x": [0, 8, None]}), lambda reference: reference({"x": [1, None]})),
        "torch.Kernel": (kcore.torch.Kernel(k), lambda module: module(X).detach().numpy()),
        "Nystrom": (kcore.nystrom(k, X, rank=5), lambda low: low.transform(X + 1)),
    }


def gaussian_processes(k, y):
    def ask(model):
        return np.hstack([*model.predict(X + 1, return_std=True), model.log_marginal_likelihood(model.kernel_.theta)])

    options = {
        "default": {},
        "exact": {"kernel": k, "trend": "linear", "normalize_y": True},
        "neighbors": {"kernel": k, "trend": "constant", "method": "neighbors", "neighbors": 6},
    }
    model = functools.partial(kcore.sklearn.GaussianProcessRegressor, optimizer=None)
    return {f"GaussianProcessRegressor-{name}": (model(**each).fit(X, y), ask) for name, each in options.items()}


def stand_ins():
    """Estimators with each form of kernel that scikit-learn's take."""
    ours, y, classes, K = kcore.sklearn, X[:, 0], np.arange(12) % 3, X @ X.T
    pca = ours.KernelPCA(2, kernel="rbf", fit_inverse_transform=True).fit(X)
    return {
        "SVC": (ours.SVC().fit(X, classes), lambda model: model.decision_function(X + 1)),
        "SVC-Gower": (ours.SVC(kernel=kcore.Gower()).fit(X, y > 0), lambda model: model.decision_function(X / 2)),
        "SVC-function": (ours.SVC(kernel=np.inner).fit(X, classes), lambda model: model.decision_function(X + 1)),
        "SVR": (ours.SVR(kernel="poly").fit(X, y), lambda model: model.predict(X + 1)),
        "SVR-precomputed": (ours.SVR(kernel="precomputed").fit(K, y), lambda model: model.predict(K + 1)),
        "OneClassSVM": (ours.OneClassSVM().fit(X), lambda model: model.score_samples(X + 1)),
        "KernelRidge-cosine": (ours.KernelRidge(kernel="cosine").fit(X, y), lambda model: model.predict(X + 1)),
        "KernelRidge-precomputed": (ours.KernelRidge(kernel="precomputed").fit(K, y), lambda model: model.predict(K)),
        "KernelPCA-inverse": (pca, lambda model: model.inverse_transform(model.transform(X + 1))),
    }


def scattered_data():
    density, interpolant, y = kcore.sklearn.KernelDensity, kcore.scipy.RBFInterpolator, np.sin(X[:, 0])
    densities = {
        "default": density().fit(X, sample_weight=np.arange(12)),
        "mahalanobis": density(kernel="exponential", metric="mahalanobis", metric_params={"V": np.cov(X.T)}).fit(X),
    }
    interpolants = {
        "default": interpolant(X, y + 1j * X[:, 1]),
        "neighbors": interpolant(X, y, neighbors=8, smoothing=0.1, kernel="cubic"),
        "kernel": interpolant(X, y, kernel=kcore.Matern()),
    }
    return {
        **{
            f"KernelDensity-{name}": (each, lambda model: model.score_samples(X + 1))
            for name, each in densities.items()
        },
        **{f"RBFInterpolator-{name}": (each, lambda f: abs(f(X + 1))) for name, each in interpolants.items()},
        "gaussian_kde": (kcore.scipy.gaussian_kde(X.T, 0.5, np.arange(12)), lambda kde: kde.logpdf(X.T + 1)),
    }


def on_many_rows():
    ours, k, y = kcore.sklearn, kcore.RBF(0.5), np.sin(X[:, :2])
    ridges = {
        "KernelRidge-landmarks": ours.KernelRidge(k, 0.1, fit_intercept=True, landmarks=5),
        "KernelRidgeCV": ours.KernelRidgeCV([0.01, 1], kernel=k, alpha_per_target=True),
        "KernelRidgeCV-landmarks": ours.KernelRidgeCV([0.01, 1], kernel="rbf", landmarks=5),
    }
    steps = {"KernelPCA-landmarks": ours.KernelPCA(k, 2, landmarks=5), "Nystroem": ours.Nystroem(k, n_components=4)}
    clusterings = {
        "SpectralClustering": ours.SpectralClustering(2, affinity=k),
        "SpectralClustering-neighbors": ours.SpectralClustering(2, affinity="nearest_neighbors", n_neighbors=6),
    }

    def clusters(model):
        return np.append(model.labels_, model.affinity_matrix_ @ X)

    return {
        **{name: (each.fit(X, y), lambda model: model.predict(X + 1)) for name, each in ridges.items()},
        **{name: (each.fit(X), lambda model: model.transform(X + 1)) for name, each in steps.items()},
        **{name: (each.fit(X), clusters) for name, each in clusterings.items()},
    }


def results():
    """What functions return, and the cells of tables."""
    k = kcore.RBF(0.5)
    cells = [kcore.About(3, 1), kcore.Above(6), kcore.Below(2), kcore.Between(1, 4), kcore.OneOf(0, 8)]
    gower = kcore.Gower().fit({"x": [0, 8, 5]})
    return {
        "cells": ([*cells, kcore.NOT_APPLICABLE], lambda cells: gower({"x": cells}, {"x": [1, 7]})),
        "Definiteness": (list(kcore.Definiteness), lambda kinds: np.array([each == "cpd" for each in kinds], float)),
        "Solution": (kcore.solve(k, X, X[:, 0], 0.1), lambda solution: solution.coefficients),
        "Eigenpairs": (kcore.eigenpairs(k, X, 2), lambda pairs: np.vstack([pairs.values, pairs.vectors])),
        "Factor": (kcore.factor(k, X, neighbors=3), lambda found: np.append(found.solve(X[:, 0]), found.logdet)),
        "Neighbors": (k.nearest(X), lambda found: np.hstack([found.indices, found.values, found.distances])),
        "pairwise functions": (
            [kcore.pairwise.rbf_kernel, kcore.pairwise.euclidean_distances],
            lambda functions: np.hstack([function(X) for function in functions]),
        ),
        "Embedding": (kcore.embed(k.distance(X)), lambda embedding: embedding.points),
        "MatrixCheck": (kcore.check_psd(-k(X)), lambda check: np.array([bool(check), check.min_eigenvalue])),
    }


def load():
    signatures, pickles = FOLDER / "signatures.json", FOLDER / "objects.pickle"
    if not signatures.exists():
        return {}, {}
    return json.loads(signatures.read_text()), pickle.loads(pickles.read_bytes())


def extended(old, new):
    return old | {name: entry for name, entry in new.items() if name not in old}


if __name__ == "__main__":
    signatures, pickles = load()
    lines = (
        f"{json.dumps(name)}: {json.dumps(each)}" for name, each in extended(signatures, public_signatures()).items()
    )
    (FOLDER / "signatures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    new = {name: (pickle.dumps(value, 5), ask(value).tolist()) for name, (value, ask) in stored_objects().items()}
    (FOLDER / "objects.pickle").write_bytes(pickle.dumps(extended(pickles, new), 5))
