"""Fast, accurate kernel (Gram) matrices."""

from kcore import pairwise
from kcore._radius import radius_for
from kcore._threads import get_num_threads, set_num_threads, show_config, threads
from kcore.kernels._base import Definiteness, Kernel
from kcore.kernels.chebyshev import Chebyshev, GeneralizedChebyshev
from kcore.kernels.compact import Askey, Triangular, Truncated, TruncatedProduct, Wendland
from kcore.kernels.constant import Constant, White
from kcore.kernels.dot_product import Linear, Polynomial, Tanh
from kcore.kernels.exponential import ANOVA, RBF, Periodic, Wavelet
from kcore.kernels.matern import Matern
from kcore.kernels.radial import Log, Power, PoweredExponential, RationalQuadratic
from kcore.kernels.ratio import AdditiveChi2, Canberra, Chi2
from kcore.kernels.subsets import AllSubsets

__version__ = "0.1.0"

__all__ = [
    "ANOVA",
    "RBF",
    "AdditiveChi2",
    "AllSubsets",
    "Askey",
    "Canberra",
    "Chebyshev",
    "Chi2",
    "Constant",
    "Definiteness",
    "GeneralizedChebyshev",
    "Kernel",
    "Linear",
    "Log",
    "Matern",
    "Periodic",
    "Polynomial",
    "Power",
    "PoweredExponential",
    "RationalQuadratic",
    "Tanh",
    "Triangular",
    "Truncated",
    "TruncatedProduct",
    "Wavelet",
    "Wendland",
    "White",
    "get_num_threads",
    "pairwise",
    "radius_for",
    "set_num_threads",
    "show_config",
    "threads",
]

# Pickles then name `kcore.RBF` and the like, and outlive any change to the files inside.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
