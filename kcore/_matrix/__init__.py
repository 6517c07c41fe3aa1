"""Tools that examine and transform kernel matrices. They know no kernel class.

All of them compute in float64, and return float32 where their input was float32.
"""

from kcore._matrix.centering import center
from kcore._matrix.checks import MatrixCheck, check_cpd, check_psd
from kcore._matrix.distances import Embedding, embed, from_distances, is_euclidean
from kcore._matrix.repairing import repair
from kcore._matrix.roots import sqrt_psd

__all__ = [
    "Embedding",
    "MatrixCheck",
    "center",
    "check_cpd",
    "check_psd",
    "embed",
    "from_distances",
    "is_euclidean",
    "repair",
    "sqrt_psd",
]
