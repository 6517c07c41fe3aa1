"""Estimators and transformers for scikit-learn. This module needs it: `pip install 'kcore[sklearn]'`.

kcore's kernels also work directly in scikit-learn's own estimators.
"""

try:
    import sklearn  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "kcore.sklearn needs scikit-learn: pip install 'kcore[sklearn]'", name=error.name
    ) from error

from kcore import _naming
from kcore.sklearn._density import KernelDensity
from kcore.sklearn._gaussian_classifier import GaussianProcessClassifier
from kcore.sklearn._gaussian_process import GaussianProcessRegressor
from kcore.sklearn._neighbors import NeighborsTransformer
from kcore.sklearn._nystroem import Nystroem
from kcore.sklearn._pca import KernelPCA
from kcore.sklearn._ridge import KernelRidge
from kcore.sklearn._ridge_cv import KernelRidgeCV
from kcore.sklearn._spectral import SpectralClustering
from kcore.sklearn._svc import SVC
from kcore.sklearn._svr import SVR, OneClassSVM
from kcore.sklearn._transformer import GramTransformer

__all__ = [
    "SVC",
    "SVR",
    "GaussianProcessClassifier",
    "GaussianProcessRegressor",
    "GramTransformer",
    "KernelDensity",
    "KernelPCA",
    "KernelRidge",
    "KernelRidgeCV",
    "NeighborsTransformer",
    "Nystroem",
    "OneClassSVM",
    "SpectralClustering",
]

_naming.publish(__name__, __all__)
