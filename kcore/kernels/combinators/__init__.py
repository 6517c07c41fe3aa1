"""Kernels made of other kernels. Operators and methods build them; each compiles to one graph."""

from kcore.kernels.combinators.arithmetic import DirectSum, Product, Sum, TensorProduct
from kcore.kernels.combinators.columns import On
from kcore.kernels.combinators.functions import Exp, Log1p, Raised
from kcore.kernels.combinators.geometry import CenteredAt, Normalized
from kcore.kernels.combinators.series import PolynomialOf, Series
from kcore.kernels.combinators.sphere import OnSphere

__all__ = [
    "CenteredAt",
    "DirectSum",
    "Exp",
    "Log1p",
    "Normalized",
    "On",
    "OnSphere",
    "PolynomialOf",
    "Product",
    "Raised",
    "Series",
    "Sum",
    "TensorProduct",
]
