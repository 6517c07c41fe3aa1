"""Runs the installed scikit-learn's and SciPy's own tests on kcore's stand-ins. It is a pytest plugin too."""

import functools
import inspect
import json
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import sklearn
from scipy import stats
from scipy._lib import _array_api
from scipy.interpolate import _rbfinterp
from scipy.spatial import distance
from sklearn import cluster, decomposition, gaussian_process, kernel_approximation, kernel_ridge, neighbors, svm
from sklearn.metrics import pairwise

import kcore.pairwise
import kcore.scipy
import kcore.sklearn
from tests.support.forked import run_forked

PAIRWISE = ["sklearn.metrics.tests.test_pairwise"]
SVM = ["sklearn.svm.tests.test_svm", "sklearn.svm.tests.test_sparse"]
RIDGE_AND_PCA = ["sklearn.tests.test_kernel_ridge", "sklearn.decomposition.tests.test_kernel_pca"]
NYSTROEM_AND_SPECTRAL = ["sklearn.tests.test_kernel_approximation", "sklearn.cluster.tests.test_spectral"]
GAUSSIAN_PROCESS = ["sklearn.gaussian_process.tests.test_gpr"]
GAUSSIAN_CLASSIFIER = ["sklearn.gaussian_process.tests.test_gpc"]
DISTANCE = ["scipy.spatial.tests.test_distance"]
DENSITY = ["sklearn.neighbors.tests.test_kde"]
SCIPY_CLASSES = ["scipy.stats.tests.test_kdeoth", "scipy.interpolate.tests.test_rbfinterp"]

_MARK = "kcore's outcomes: "
_outcomes, _calls = [], []


class Outcome(NamedTuple):
    test: str
    passed: bool
    #: Some of the tests are about private helpers or other estimators, and never reach kcore.
    calls_kcore: bool


def run(modules):
    """The outcome of each test that isn't skipped."""
    # The process is in an empty folder, away from kcore's own settings for pytest.
    options = ["-q", "--tb=no", "--assert=plain", "-p", __name__, "-p", "no:cacheprovider", "-p", "no:logging"]
    options += [f"--confcutdir={Path(sklearn.__file__).parents[1]}"]  # the environment may lie inside another checkout
    # The first imports PyTorch only to be skipped. The others spend seconds in SciPy's functions of a single pair.
    options += ["-k", "not test_pairwise_distances_array_api and not iris_nonC"]
    code = f"import pytest; pytest.main({[*options, '--pyargs', *modules]})"
    output = run_forked(code, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="")
    assert _MARK in output, output
    return [Outcome(*each) for each in json.loads(output.partition(_MARK)[2].splitlines()[0])]


def _counted(function):
    @functools.wraps(function)
    def call(*args, **kwargs):
        _calls.append(function)
        return function(*args, **kwargs)

    return call


def _replace_functions():
    ours = kcore.pairwise
    replacements = {name: _counted(getattr(ours, name)) for name in ours.__all__ if hasattr(pairwise, name)}
    for table in (pairwise.PAIRED_DISTANCES, pairwise.PAIRWISE_DISTANCE_FUNCTIONS, pairwise.PAIRWISE_KERNEL_FUNCTIONS):
        table.update({key: replacements[each.__name__] for key, each in table.items() if inspect.isfunction(each)})
    vars(pairwise).update(replacements)


def _replace_estimators():
    for module in (svm, kernel_ridge, decomposition, gaussian_process, neighbors, kernel_approximation, cluster):
        for name in set(kcore.sklearn.__all__) & set(vars(module)):
            ours = getattr(kcore.sklearn, name)
            ours.fit = _counted(ours.fit)
            setattr(module, name, ours)


def _replace_distances():
    kcore.scipy._distances.distance = SimpleNamespace(**vars(distance))  # kcore leaves some calls to the originals
    kcore.scipy._metrics._TINY = 0  # and would leave them the tests' few rows of booleans
    vars(distance).update({name: _counted(getattr(kcore.scipy, name)) for name in ("cdist", "pdist")})


def _replace_scipy_classes():
    capabilities = getattr(_array_api, "xp_capabilities_table", {})
    for module, ours in ((stats, kcore.scipy.gaussian_kde), (_rbfinterp, kcore.scipy.RBFInterpolator)):
        ours.__init__ = _counted(ours.__init__)
        if (theirs := getattr(module, ours.__name__)) in capabilities:  # the array libraries that the tests run on
            capabilities[ours] = capabilities[theirs]
        setattr(module, ours.__name__, ours)


def pytest_configure(config):
    if config.args == PAIRWISE:
        _replace_functions()
    elif config.args == DISTANCE:
        _replace_distances()
    elif config.args == SCIPY_CLASSES:
        _replace_scipy_classes()
    else:
        _replace_estimators()


def pytest_runtest_logreport(report):
    if report.when == "setup":
        _calls.clear()
    if report.failed or (report.when == "call" and report.passed):
        _outcomes.append(Outcome(report.nodeid.partition("::")[2], report.passed, bool(_calls)))


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(_MARK + json.dumps(_outcomes))
