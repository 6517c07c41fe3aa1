"""A kernel bound to its data. These names are all that solvers, estimators and integrations see of the engine."""

from kcore._bound.alignment import FLAT
from kcore._bound.checked import CheckedOperator
from kcore._bound.features import LinearFeatures
from kcore._bound.gradients import Outer
from kcore._bound.kernel import BoundKernel, Box, read_rows
from kcore._bound.nearby import Nearby
from kcore._bound.neighbors import By, Neighbors, Search, Term, as_graph, may_have_levelled_off
from kcore._bound.operator import RealOperator
from kcore._bound.queries import FEW_VALUES, Queries
from kcore._bound.quick import quick_matrix
from kcore._bound.reference import Reference, borrowing, bound_against, queries_of, spot_values_of
from kcore._kernel.compiler import fingerprint
from kcore._run.conditionals import Conditionals, Marginals
from kcore._run.dense import allocate
from kcore._run.products import MIN_TOL
from kcore._run.scan import Among
from kcore._run.tree_sums import SumsByTree
