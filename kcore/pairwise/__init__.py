"""Drop-in replacements for the kernel and distance functions of `sklearn.metrics.pairwise`, plus further kernels.

The signatures and values are scikit-learn's, so you only need to change the import. Unlike kcore's kernel classes,
these functions follow scikit-learn's rules for parameter ranges, dtypes and sparse results, and they match columns by
position.
"""

from kcore import _naming
from kcore.pairwise._argmin import pairwise_distances_argmin, pairwise_distances_argmin_min
from kcore.pairwise._by_name import (
    pairwise_distances,
    pairwise_distances_chunked,
)
from kcore.pairwise._distances import (
    cosine_distances,
    distance_metrics,
    euclidean_distances,
    haversine_distances,
    manhattan_distances,
    nan_euclidean_distances,
    paired_cosine_distances,
    paired_distances,
    paired_euclidean_distances,
    paired_manhattan_distances,
)
from kcore.pairwise._kernels import (
    additive_chi2_kernel,
    anova_kernel,
    canberra_kernel,
    chi2_kernel,
    cosine_similarity,
    kernel_metrics,
    laplacian_kernel,
    linear_kernel,
    pairwise_kernels,
    polynomial_kernel,
    rational_quadratic_kernel,
    rbf_kernel,
    sigmoid_kernel,
    triangular_kernel,
    truncated_kernel,
    wendland_kernel,
)

__all__ = [
    "additive_chi2_kernel",
    "anova_kernel",
    "canberra_kernel",
    "chi2_kernel",
    "cosine_distances",
    "cosine_similarity",
    "distance_metrics",
    "euclidean_distances",
    "haversine_distances",
    "kernel_metrics",
    "laplacian_kernel",
    "linear_kernel",
    "manhattan_distances",
    "nan_euclidean_distances",
    "paired_cosine_distances",
    "paired_distances",
    "paired_euclidean_distances",
    "paired_manhattan_distances",
    "pairwise_distances",
    "pairwise_distances_argmin",
    "pairwise_distances_argmin_min",
    "pairwise_distances_chunked",
    "pairwise_kernels",
    "polynomial_kernel",
    "rational_quadratic_kernel",
    "rbf_kernel",
    "sigmoid_kernel",
    "triangular_kernel",
    "truncated_kernel",
    "wendland_kernel",
]

_naming.publish(__name__, __all__)
