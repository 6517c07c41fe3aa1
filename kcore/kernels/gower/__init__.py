"""Gower's similarity on mixed tables.

kernel     the public class
fitting    a table -> each column's type, range or levels, and marginal
scales     a column's cells -> positions on a line, where the distance is min(|x - y|, 1)
marginal   expected distances to a missing cell
locating   one argument's columns -> their positions
encoding   what gaps and candidates add to their distances
lowering   those arrays -> leaves
summary    the fit, as text
"""

from kcore.kernels.gower.kernel import Gower

__all__ = ["Gower"]
