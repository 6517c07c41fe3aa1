"""The scan: a sink that keeps the smallest keys of each row, and their columns."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kcore._core.cpu import max_sorted
from kcore._core.engine import Program
from kcore._core.sinks import offer_all
from kcore._graph import ops, precision
from kcore._graph.graph import Graph
from kcore._graph.nodes import ALL, Index, Leaf, Node
from kcore._graph.ranking import is_distance
from kcore._graph.terms import ABSOLUTE, SCALED
from kcore._run import driver
from kcore._run.driver import Sink, Submatrix
from kcore._run.plan import Plan
from kcore._system import HAS_LONG_DOUBLE
from kcore._threads import get_num_threads

#: A distance from dot products may have this relative error, since any that could enter a list is recomputed.
_SLACK = 1e-3
#: With fewer features than this, recomputing those distances would take as long as the dot products save.
_WIDE = 32
_MIN_PARTITION = 1000
_EMPTY = np.iinfo(np.int64).max


class Among(NamedTuple):
    """The rows that search, and the columns that they may find. Results are positions among those columns."""

    rows: Index = ALL
    columns: Index = ALL
    #: Whether row i must skip column i.
    skips_own: bool = False
    #: For each row, how many of the first columns it may find.
    limits: np.ndarray | None = None

    def of(self, plan: Plan) -> Plan:
        part = plan if self.rows is self.columns is ALL else plan.take(self.rows, self.columns)
        return part if self.limits is None else part.without_symmetry()


def from_differences(node: Node) -> Node | None:
    return replace(node, is_exact=True) if isinstance(node, Leaf) else None


def at_level(plan: Plan, level: int) -> Plan:
    (keys,) = plan.outputs
    if level == precision.EXTENDED:  # the lists hold float64, so a root brings the keys into its range
        keys = keys if HAS_LONG_DOUBLE else _within_range(plan, keys)
        keys = ops.multiply(ops.sign(keys), ops.power(ops.absolute(keys), 1 / 32))
        keys = Graph([keys]).rewritten(from_differences).outputs[0]
    elif isinstance(keys, Leaf) and not plan.is_sparse:
        is_narrow = plan.operands[0][0].n_features < _WIDE
        keys = replace(keys, sensitivity=precision.TOLERANCES[level] / _SLACK, is_exact=is_narrow)
    plan = plan.of([keys], plan.dtype)
    plan.precision = level
    return plan


def _within_range(plan: Plan, keys: Node) -> Node:
    """A distance in the unit that leaves its squares most room. A power of two changes no rank."""
    if not is_distance(keys) or keys.term is ABSOLUTE:
        return keys
    weights = np.ones(1) if keys.numbers is None else keys.numbers
    of_points, of_weights = np.frexp([max(each.largest for each in plan.operands[0]), abs(weights).max()])[1]
    scaled = np.ldexp(weights, min(480 - of_points, 1000) - of_weights)
    return keys.vectors.leaf(SCALED, scaled[0] if keys.numbers is None else scaled)


def scan(plan: Plan, count: int, among: Among) -> tuple[np.ndarray, np.ndarray, bool]:
    sink = _Shortlists(plan, count, among)
    driver.run(plan, sink)
    keys, columns = (np.hstack(list(each)) if len(each) > 1 else each[0] for each in (sink.keys, sink.columns))
    return *in_order(keys, columns, count, is_sorted=keys.shape[1] == count <= max_sorted), sink.saw_nan


def in_order(keys: np.ndarray, columns: np.ndarray, count: int, is_sorted: bool) -> tuple[np.ndarray, np.ndarray]:
    if is_sorted:
        return keys, columns
    mixed = np.flatnonzero(~(keys[:, 1:] > keys[:, :-1]).all(axis=1))
    order = np.lexsort((columns[mixed], keys[mixed]))[:, :count]
    first_keys, first_columns = keys[:, :count].copy(), columns[:, :count].copy()
    first_keys[mixed], first_columns[mixed] = (np.take_along_axis(each[mixed], order, 1) for each in (keys, columns))
    return first_keys, first_columns


class _Shortlists(Sink):
    """If the rows are too few to keep the threads busy, each partition of the columns has lists of its own."""

    takes_transposes = True

    def __init__(self, plan: Plan, count: int, among: Among) -> None:
        (n_rows, n_columns), n_partitions = plan.shape, 1
        if not (plan.window or plan.symmetric) and n_columns >= 2 * _MIN_PARTITION:
            wanted = math.ceil(4 * get_num_threads() / math.ceil(n_rows / 192))
            n_partitions = max(1, min(wanted, n_columns // (_MIN_PARTITION + 20 * count)))
        self.keys, self.worst = np.empty((n_partitions, n_rows, count)), np.empty((n_partitions, n_rows))
        self.columns = np.empty(self.keys.shape, np.int64)
        self.keys[:], self.worst[:], self.columns[:] = np.inf, np.inf, _EMPTY
        self.among, self.saw_nan = among, False

    def compute(self, part: Submatrix, program: Program) -> bool:
        top, left = (part.rows.start, part.columns.start)[:: -1 if part.is_transposed else 1]
        lists, rules = (self.keys, self.columns, self.worst), (self.among.skips_own, self.among.limits)
        self.saw_nan |= offer_all(program, *lists, top, left, part.is_transposed, *rules, _SLACK)
        return True  # an offer can't be taken back, so it is the whole search that is tried again
