"""Linear systems, eigenpairs and low-rank factors of Gram matrices that may be too large to store."""

from kcore._solvers.eigen import Eigenpairs, eigenpairs
from kcore._solvers.kriging.factor import Factor, factor
from kcore._solvers.linear import Solution, solve
from kcore._solvers.low_rank import Nystrom, nystrom

__all__ = ["Eigenpairs", "Factor", "Nystrom", "Solution", "eigenpairs", "factor", "nystrom", "solve"]
