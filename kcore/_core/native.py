"""The former names of the compiled core, until their importers use the modules themselves."""

# ruff: noqa: F401, I001
# mypy: disable-error-code="attr-defined"
from kcore._core.checks import is_canonical
from kcore._core.checks import survey
from kcore._core.conditionals import Conditioning
from kcore._core.cpu import compiler
from kcore._core.cpu import few_rows
from kcore._core.cpu import instruction_sets
from kcore._core.cpu import max_degree
from kcore._core.cpu import max_sorted
from kcore._core.cpu import selected_loops
from kcore._core.cpu import max_lanes as most_lanes
from kcore._core.cpu import min_pivot as least_pivot
from kcore._core.engine import Program
from kcore._core.memory import forget_spare
from kcore._core.memory import has_spare
from kcore._core.memory import recycled_empty
from kcore._core.scheduler import bound_processors
from kcore._core.scheduler import has_openmp
from kcore._core.scheduler import openmp_limit
from kcore._core.scheduler import set_poll_seconds
from kcore._core.scheduler import swap_nanoseconds_worth_a_thread
from kcore._core.scheduler import take_largest_team
from kcore._core.scheduler import tasks_left
from kcore._core.scheduler import threads_used
from kcore._core.search import NearestByTree
from kcore._core.search import Tree
from kcore._core.search import TreeSearch as Neighbors
from kcore._core.sequences import Chain
from kcore._core.sequences import gap_weighted_counts
from kcore._core.sequences import max_length
from kcore._core.sinks import add_up
from kcore._core.sinks import is_narrow
from kcore._core.sinks import multiply
from kcore._core.sinks import offer_all
from kcore._core.sinks import write_dense
from kcore._core.sinks import write_features
from kcore._core.sinks import write_pairs
from kcore._core.sinks import write_unchecked
from kcore._core.sparse import Merge
from kcore._core.sparse import RowSink
from kcore._core.sparse import Scan
from kcore._core.sparse import runs_within
from kcore._core.sparse import compact_runs as close_gaps
from kcore._core.svm import Cancellation
from kcore._core.svm import Subproblem
from kcore._core.svm import Submatrix as Selection
