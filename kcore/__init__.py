"""Fast, accurate kernel (Gram) matrices."""

from kcore import _naming, pairwise
from kcore import scipy as scipy  # not in __all__, where it would replace a user's own `scipy`
from kcore._bound.neighbors import Neighbors
from kcore._bound.reference import Reference
from kcore._kernel.properties import Definiteness
from kcore._learning.alignment import alignment, learn_parameters, learn_weights
from kcore._learning.gradients import contract_gradient
from kcore._matrix.centering import center
from kcore._matrix.checks import MatrixCheck, check_cpd, check_psd
from kcore._matrix.distances import Embedding, embed, from_distances, is_euclidean
from kcore._matrix.repairing import repair, sqrt_psd
from kcore._prepare.cells import NOT_APPLICABLE, About, Above, Below, Between, OneOf
from kcore._scales import median_gamma, radius_for
from kcore._solvers.eigen import Eigenpairs, eigenpairs
from kcore._solvers.gaussian_process.factor import Factor, factor
from kcore._solvers.linear import Solution, solve
from kcore._solvers.low_rank import Nystrom, nystrom
from kcore._threads import get_num_threads, set_num_threads, show_config, threads
from kcore.kernels.base import Kernel
from kcore.kernels.chebyshev import Chebyshev, GeneralizedChebyshev
from kcore.kernels.combinators.arithmetic import DirectSum, Product, Sum, TensorProduct
from kcore.kernels.combinators.columns import On
from kcore.kernels.combinators.functions import Exp, Log1p, Raised
from kcore.kernels.combinators.geometry import CenteredAt, Normalized
from kcore.kernels.combinators.series import PolynomialOf, Series
from kcore.kernels.combinators.sphere import OnSphere
from kcore.kernels.compact import Askey, Triangular, Truncated, TruncatedProduct, Wendland
from kcore.kernels.constant import Constant, White
from kcore.kernels.convolution import Convolution
from kcore.kernels.custom import Custom
from kcore.kernels.distributions.jensen_shannon import JensenShannon
from kcore.kernels.distributions.product import ProbabilityProduct
from kcore.kernels.dot_product import Linear, Polynomial, Tanh
from kcore.kernels.exponential import ANOVA, RBF, Periodic, Wavelet
from kcore.kernels.fingerprints import MinMax, Tanimoto
from kcore.kernels.formula.kernel import Formula
from kcore.kernels.global_alignment import GlobalAlignment
from kcore.kernels.gower.kernel import Gower
from kcore.kernels.latent.fisher import Fisher
from kcore.kernels.latent.marginalized import Marginalized
from kcore.kernels.matern import Matern
from kcore.kernels.paths.kernel import Paths
from kcore.kernels.radial import Log, Power, PoweredExponential, RationalQuadratic
from kcore.kernels.radial_function import Radial
from kcore.kernels.random_walk.kernel import RandomWalk
from kcore.kernels.ratio import AdditiveChi2, Canberra, Chi2
from kcore.kernels.spectrum import Spectrum
from kcore.kernels.subsequence import Subsequence
from kcore.kernels.subsets import AllSubsets
from kcore.kernels.weisfeiler_lehman import WeisfeilerLehman

__version__ = "0.1.0"

__all__ = [
    "ANOVA",
    "NOT_APPLICABLE",
    "RBF",
    "About",
    "Above",
    "AdditiveChi2",
    "AllSubsets",
    "Askey",
    "Below",
    "Between",
    "Canberra",
    "CenteredAt",
    "Chebyshev",
    "Chi2",
    "Constant",
    "Convolution",
    "Custom",
    "Definiteness",
    "DirectSum",
    "Eigenpairs",
    "Embedding",
    "Exp",
    "Factor",
    "Fisher",
    "Formula",
    "GeneralizedChebyshev",
    "GlobalAlignment",
    "Gower",
    "JensenShannon",
    "Kernel",
    "Linear",
    "Log",
    "Log1p",
    "Marginalized",
    "Matern",
    "MatrixCheck",
    "MinMax",
    "Neighbors",
    "Normalized",
    "Nystrom",
    "On",
    "OnSphere",
    "OneOf",
    "Paths",
    "Periodic",
    "Polynomial",
    "PolynomialOf",
    "Power",
    "PoweredExponential",
    "ProbabilityProduct",
    "Product",
    "Radial",
    "Raised",
    "RandomWalk",
    "RationalQuadratic",
    "Reference",
    "Series",
    "Solution",
    "Spectrum",
    "Subsequence",
    "Sum",
    "Tanh",
    "Tanimoto",
    "TensorProduct",
    "Triangular",
    "Truncated",
    "TruncatedProduct",
    "Wavelet",
    "WeisfeilerLehman",
    "Wendland",
    "White",
    "alignment",
    "center",
    "check_cpd",
    "check_psd",
    "contract_gradient",
    "eigenpairs",
    "embed",
    "factor",
    "from_distances",
    "get_num_threads",
    "is_euclidean",
    "learn_parameters",
    "learn_weights",
    "median_gamma",
    "nystrom",
    "pairwise",
    "radius_for",
    "repair",
    "set_num_threads",
    "show_config",
    "solve",
    "sqrt_psd",
    "threads",
]

_naming.publish(__name__, __all__)
