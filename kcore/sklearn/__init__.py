"""Estimators for scikit-learn, which this module needs. Kernels themselves work in its estimators as they are."""

from kcore.sklearn._pca import KernelPCA
from kcore.sklearn._ridge import KernelRidge
from kcore.sklearn._transformer import GramTransformer

__all__ = ["GramTransformer", "KernelPCA", "KernelRidge"]

# As in kcore itself, pickles name the classes by their public module.
for _name in __all__:
    globals()[_name].__module__ = __name__
