"""Every estimator, on each of its routes, with data for it. A new estimator gets the common routes by itself."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import ClusterMixin, is_classifier, is_outlier_detector, is_regressor
from sklearn.gaussian_process import kernels as theirs

import kcore as kc
import kcore.sklearn

ESTIMATORS = {name: getattr(kcore.sklearn, name) for name in kcore.sklearn.__all__}
#: A density has a shape instead, whose integral is known.
WITH_ANY_KERNEL = [name for name in ESTIMATORS if name != "KernelDensity"]
NOISE = 0.1


def signal(points):
    return np.sin(2 * points[:, 0]) + points[:, 1:].sum(axis=1) / np.sqrt(points.shape[1])


def rates(points):
    return 30 * np.exp(signal(points) / 2)


def points_of(n_rows, n_columns=2, seed=0):
    """Multiples of 2^-16, so that shifting them by a billion is exact."""
    return np.round(np.random.default_rng(seed).uniform(-2, 2, (n_rows, n_columns)) * 2**16) / 2**16


def as_table(points):
    return pd.DataFrame(points).add_prefix("x").assign(side=np.where(points[:, 0] > 0, "east", "west"))


def as_tokens(points):
    return [[f"{j}/{width}/{x // width}" for j, x in enumerate(row) for width in (0.5, 1, 2)] for row in points]


def as_graphs(points):
    """A vertex for each token, with an edge from it to the next wider one."""
    return [(np.kron(np.eye(points.shape[1]), np.eye(3, k=1)), tokens) for tokens in as_tokens(points)]


def as_series(points):
    """A channel for each column, which stays at its value."""
    return list(points[:, None].repeat(2, axis=1))


@dataclass(frozen=True, eq=False)
class Route:
    estimator: str
    name: str
    #: Makes the constructor's arguments anew, since some tests change them.
    arguments: Callable = dict
    #: Turns an array of points into this route's kind of input.
    form: Callable = np.array
    #: Fitted attributes which show that the route was taken.
    shows: dict = field(default_factory=dict)

    @property
    def id(self):
        return f"{self.estimator}-{self.name}"

    def make(self, **changes):
        cls = ESTIMATORS[self.estimator]
        parameters, arguments = inspect.signature(cls).parameters, self.arguments() | changes
        if "affinity" in parameters:
            return cls(2, random_state=0, **{name.replace("kernel", "affinity"): v for name, v in arguments.items()})
        if parameters["kernel"].default is inspect.Parameter.empty:
            arguments.setdefault("kernel", kc.RBF())
        return cls(**({"random_state": 0} if self.estimator == "Nystroem" else {}) | arguments)

    def targets(self, points, n_classes=3, seed=0):
        if self.name == "counts":
            return np.random.default_rng(seed).poisson(rates(points))
        noisy = signal(points) + NOISE * np.random.default_rng(seed).standard_normal(len(points))
        return np.digitize(noisy, np.linspace(-2, 2, n_classes + 1)[1:-1]) if is_classifier(self.make()) else noisy

    def fit(self, points, y, model=None, **options):
        model = (self.make() if model is None else model).fit(self.form(points), y, **options)
        assert {name: getattr(model, name) for name in self.shows} == self.shows
        return model

    def answer(self, model, points):
        """All that the model says of these rows, in a form that the order of the training rows doesn't permute."""
        X = self.form(points)
        if is_classifier(model) or is_outlier_detector(model):
            return model.predict_proba(X) if hasattr(model, "predict_proba") else self._decisions(model, X)
        if is_regressor(model):
            return np.column_stack(model.predict(X, return_std=True)) if has_std(model) else model.predict(X)
        if isinstance(model, ClusterMixin):  # it takes no new rows, so these are their affinities with each cluster
            features = model._reference()(X) @ np.eye(model.n_clusters)[model.labels_]
        elif hasattr(model, "transform"):
            features = model.transform(X)
        else:
            return np.exp(model.score_samples(X))
        products = features @ features.T
        return np.sqrt(np.abs(products.toarray() if sparse.issparse(products) else products))

    @staticmethod
    def _decisions(model, X):
        """Those of the pairs of classes, since votes jump."""
        if "decision_function_shape" in model.get_params():
            model.set_params(decision_function_shape="ovo")
        return model.decision_function(X)


def has_std(model):
    return is_regressor(model) and "return_std" in inspect.signature(model.predict).parameters


def matern(n_scales=None):
    return 1 * kc.Matern(length_scale=1 if n_scales is None else np.ones(n_scales)) + kc.White()


#: The kernel and the form of input of the routes that every estimator has.
COMMON = {
    "stationary": (lambda: kc.RBF(np.array([0.5, 0.1])), np.array),
    "linear": (kc.Linear, np.array),
    "table": (kc.Gower, as_table),
    "tokens": (lambda: kc.Spectrum(1), as_tokens),
    "graphs": (lambda: kc.WeisfeilerLehman(1), as_graphs),
    "series": (kc.GlobalAlignment, as_series),
}


def common_routes(estimator):
    yield Route(estimator, "default")
    if estimator not in WITH_ANY_KERNEL:
        return
    for name, (kernel, form) in COMMON.items():
        if (estimator, name) == ("SpectralClustering", "linear"):  # affinities can't be negative
            continue
        if has_std(Route(estimator, "default").make()):  # a Gaussian process learns a variance and the noise too
            yield Route(estimator, name, lambda kernel=kernel: {"kernel": 1 * kernel() + kc.White()}, form)
        elif estimator == "GaussianProcessClassifier":
            yield Route(estimator, name, lambda kernel=kernel: {"kernel": 1 * kernel()}, form)
        else:
            yield Route(estimator, name, lambda kernel=kernel: {"kernel": kernel()}, form)


def own_routes(estimator, **routes):
    """Each is a dict of arguments, perhaps with a `form`. A kernel is given by a function that makes it."""
    for name, given in routes.items():
        form = given.pop("form", np.array)
        route = Route(estimator, name, lambda given=given: {k: v() if callable(v) else v for k, v in given.items()})
        method = "landmarks" if "landmarks" in given else given.get("method")
        yield replace(route, form=form, shows={"method_": method} if method else {})


ROUTES = [
    *(route for estimator in ESTIMATORS for route in common_routes(estimator)),
    *own_routes(
        "SVC",
        sparse={"form": sparse.csr_array},
        probability={"probability": True, "random_state": 0},
        balanced={"class_weight": "balanced"},
        function={"kernel": lambda: kcore.pairwise.rbf_kernel},
        sum={"kernel": lambda: kc.Linear() + kc.RBF()},
    ),
    *own_routes("SVR", sparse={"form": sparse.csr_array}, named={"kernel": "linear"}),
    *own_routes("OneClassSVM", few={"nu": 0.001}),
    *own_routes(
        "GaussianProcessRegressor",
        exact={"kernel": matern, "method": "exact"},
        neighbors={"kernel": matern, "method": "neighbors"},
        trend={"kernel": lambda: matern(2), "trend": "linear"},
        drift={"kernel": lambda: (1 * kc.Matern()).on([0]) + kc.White(), "trend": lambda: [1]},
        counts={"kernel": lambda: 1 * kc.Matern(), "likelihood": "poisson"},
        theirs={"kernel": lambda: 1 * theirs.Matern() + theirs.WhiteKernel(), "normalize_y": True},
    ),
    *own_routes(
        "GaussianProcessClassifier",
        neighbors={"kernel": lambda: 1 * kc.Matern(), "method": "neighbors"},
        theirs={"kernel": lambda: 1 * theirs.Matern()},
    ),
    *own_routes(
        "KernelRidge",
        named={"kernel": "rbf"},
        intercept={"fit_intercept": True},
        operator={"kernel": kc.RBF, "method": "operator", "fit_intercept": True},
        sparse={"kernel": lambda: kc.Wendland(2), "method": "sparse"},
        landmarks={"kernel": lambda: kc.RBF(0.3), "landmarks": 40},
        anchored={"kernel": lambda: kc.RBF(0.3) + kc.Linear(), "landmarks": 40, "fit_intercept": True},
    ),
    *own_routes(
        "KernelRidgeCV",
        named={"kernel": "rbf"},
        intercept={"fit_intercept": True},
        landmarks={"kernel": lambda: kc.RBF(0.3), "landmarks": 40, "fit_intercept": True},
    ),
    *own_routes("SpectralClustering", sparse={"kernel": lambda: kc.Wendland(1.5)}, qr={"assign_labels": "cluster_qr"}),
    *own_routes(
        "KernelPCA",
        named={"kernel": "rbf", "n_components": 3},
        operator={"kernel": kc.RBF, "n_components": 3, "method": "operator"},
        landmarks={"kernel": lambda: kc.RBF(0.3) + kc.Linear(), "n_components": 3, "landmarks": 40},
    ),
    *own_routes(
        "GramTransformer",
        centred={"kernel": kc.Linear, "center": True},
        sparse={"kernel": lambda: kc.Wendland(2), "sparse": True},
    ),
    *own_routes(
        "KernelDensity",
        rule={"bandwidth": "scott"},
        compact={"kernel": "epanechnikov", "bandwidth": 1.5},
        whitened={"metric": "mahalanobis", "metric_params": lambda: {"VI": np.array([[2, 1], [1, 3.0]])}},
        pairs={"kernel": "exponential", "metric": "minkowski", "metric_params": lambda: {"p": 3}},
    ),
    *own_routes("NeighborsTransformer", radius={"kernel": kc.Linear, "radius": 1}),
]


def each(where=lambda route: True, ruled_out=None):
    """Run a test on the routes that a promise concerns. `ruled_out` maps a reason to the routes' names or ids."""
    names = {name for group in (ruled_out or {}).values() for name in group}
    known = {name for route in ROUTES for name in (route.id, route.name, route.estimator)}
    assert names <= known, names - known
    chosen = [route for route in ROUTES if where(route) and not names & {route.id, route.name, route.estimator}]
    assert chosen
    return pytest.mark.parametrize("route", chosen, ids=lambda route: route.id)


def assert_same(found, expected, tolerance=0.01):
    """Within a fraction of how much the answers vary. The default allows for the solvers' tolerances."""
    assert np.abs(found - expected).max() <= tolerance * np.ptp(expected)
