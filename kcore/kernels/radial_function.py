"""A kernel from a user's function of the distance."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from kcore._graph import ops
from kcore._graph.coefficients import Coefficient
from kcore._graph.graph import Graph
from kcore._graph.nodes import DecreasingInDistance, Leaf, Node
from kcore._graph.pending import Accelerated
from kcore._graph.piecewise import Table, size_of, tabulate
from kcore._graph.terms import DIVIDED, SCALED, SQUARED
from kcore._graph.vectors import Vectors
from kcore._kernel import sides
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import POSITIVE, Callback, Choice, Flag, PerFeature
from kcore._kernel.properties import Definiteness, Guarantees, Traits
from kcore._kernel.tabulated import MIN_PAIRS, can_serve, farthest, looked_up
from kcore._lazy import Cache, lazy
from kcore._prepare.points import Points
from kcore._prepare.side import Pair
from kcore._prepare.support import Support, sample_indices
from kcore.kernels.compact import reciprocals
from kcore.kernels.formula.expression import is_moderate
from kcore.kernels.formula.of_distance import TracedProfile
from kcore.kernels.profile import Profile, multiples, round_numbers
from kcore.kernels.vector import VectorKernel, is_uniform, region_on

#: The arguments of one call of the user's function, and the values that it returned.
_Sample = tuple[np.ndarray, np.ndarray]
#: From this many pairs on, a table repays its checks even for a function that can be traced.
_MANY_PAIRS = 1 << 20
_tables: Cache[tuple[Table | None, list[_Sample]]] = Cache(16)


class Radial(VectorKernel):
    """A kernel from your own function of the distance, `k(x, y) = function(|(x - y) / length_scale|)`.

    Write the function with NumPy or SciPy. It may oscillate, and have cusps, kinks or jumps. It is traced as a
    `Formula` is, and then runs in the compiled core. A function that can't be traced, such as one of SciPy's, is looked
    up in a table of polynomials if that agrees with it on the data's distances, and is otherwise called on every pair.

    Parameters
    ----------
    function : callable
        Takes a 1-D array of distances, which may include 0, and returns an array with one value per distance. It must
        be element-wise: no value may depend on the other distances.
    length_scale : float or array
        The unit in which distances are measured: one number, or one per feature.
    compact : bool
        If True, the kernel is 0 at scaled distances of 1 or more, whatever the function returns there, and `sparse`
        stores only the closer pairs.
    declared : {"unknown", "psd", "cpd", "nd"}
        The definiteness that you know the kernel to have. It is not verified; use `check_psd` to test a matrix.

    Examples
    --------
    >>> Radial(lambda r: 1 / (1 + r**2), length_scale=5)([[0, 0]], [[3, 4], [0, 15]]).round(12)
    array([[0.5, 0.1]])
    """

    function = Callback()
    length_scale = PerFeature(POSITIVE, default=1, is_learned=True).in_length()
    compact = Flag(default=False)
    declared = Choice(*map(str, Definiteness), default="unknown")
    _takes_sparse = True

    def _traits(self, n_features: int | None) -> Traits:
        return Traits(
            Guarantees.of(Definiteness(self.declared)),
            is_stationary=True,
            is_radial=is_uniform(self.length_scale),
            is_compact=bool(self.compact),
            caveat="a Radial kernel has only the guarantee that it declares",
        )

    def _support(self, inputs: Inputs, threshold: float) -> Support | None:
        if not self.compact:
            return None
        vectors = inputs.vectors()
        scales = reciprocals(Coefficient(self._per_feature("length_scale", vectors))).value
        return Support((region_on(inputs, vectors, scales),), is_tight=threshold == 0)

    def _formula(self, vectors: Vectors, length_scale: Coefficient) -> Node:
        routes = _Routes(Profile(self.function, bool(self.compact)), vectors, length_scale.pinned())
        # A small matrix takes less time than tracing, but only a trace has exact derivatives.
        min_pairs = 1 if routes.needs_slope else MIN_PAIRS
        value = Accelerated(routes.direct(), routes.choose, (vectors.x, vectors.y), min_pairs=min_pairs)
        return DecreasingInDistance(value, routes.distance, is_monotone=False)


class _Routes:
    """The ways to evaluate the function: by its trace, from a table, or by calling it.

    The first two are used only if they agree with the function. Any error is left for the call to raise, since the
    function may fail only at distances that the data lacks.
    """

    def __init__(self, profile: Profile, vectors: Vectors, length_scale: Coefficient) -> None:
        self.profile, self.vectors, self.length_scale = profile, vectors, length_scale
        self.needs_slope = bool(length_scale.exponents or vectors.are_moving)
        self.is_weighted = not (length_scale.is_scalar and is_moderate(length_scale))
        # The distance is sqrt(exact) / unit. It is divided as in NumPy, so that a lag of 210 / 7 is exactly 30.
        self.unit = Coefficient(1) if self.is_weighted else length_scale
        leaf = vectors.leaf(DIVIDED, length_scale) if self.is_weighted else vectors.leaf(SQUARED)
        self.exact = leaf.keep_small_values()
        root = ops.ieee_root(self.exact)
        self.distance = root if self.unit.is_always(1) else ops.divide(root, ops.constant(self.unit))

    @lazy
    def quick(self) -> Leaf:
        """`exact`, but for its last bits. Its weights are rounded up, so that a compact kernel's edge scores 0."""
        leaf = self.vectors.leaf(SCALED, reciprocals(self.length_scale)) if self.is_weighted else self.exact
        return replace(leaf, is_exact=self.profile.is_compact).keep_small_values()

    @lazy
    def factor(self) -> Coefficient:
        """The factor that turns a leaf into the squared distance."""
        return reciprocals(self.unit * self.unit)

    def direct(self) -> Node:
        slope = None
        if self.needs_slope:
            slope = ops.over(sides.in_python(self.profile.slopes, self.distance), self.distance)
        return sides.in_python(self.profile.checked, self.distance, slope)

    @np.errstate(all="ignore")
    def choose(self, pair: Pair, x: Points, y: Points) -> Node | None:
        reach = math.nextafter(1, 0) if self.profile.is_compact else math.sqrt(farthest(x, y, self.quick, self.factor))
        if not reach < 1e100:
            return None
        traced, wants_table = None, pair.n_pairs >= MIN_PAIRS
        with suppress(Exception):
            trace = TracedProfile(self.profile.function, self.unit)
            if traced := self._traced(trace, reach):
                wants_table = pair.n_pairs >= _MANY_PAIRS and not self.needs_slope and trace.suits_a_table()
        if wants_table:
            with suppress(Exception):
                return self._tabulated(pair, x, y, reach, may_hide_features=not traced) or traced
        return traced

    def _traced(self, trace: TracedProfile, reach: float) -> Node | None:
        distances = round_numbers(reach)
        values = self.profile.checked(distances)
        sizes = np.maximum(size_of(values[0], values), abs(values))
        errors = abs(trace(distances[::16]) - values[::16]) / sizes[::16]
        if not (errors.max() <= 1e-12 and np.isfinite(values).all()):
            return None
        # How much the function magnifies an error in the squared distance. The last step is to a compact kernel's edge.
        slopes = abs(np.diff(values)[1:]) / sizes[2:] * distances[2:] / (2 * np.diff(distances)[1:])
        has_jump = trace.has_thresholds or (self.profile.is_compact and abs(values[-1]) > 1e-13 * sizes[-1])
        leaf = self.exact if has_jump else replace(self.quick, sensitivity=slopes.max(initial=1))
        return trace.lowered(leaf, self.profile.is_compact)

    def _tabulated(self, pair: Pair, x: Points, y: Points, reach: float, may_hide_features: bool) -> Node | None:
        table = _table(self.profile, 2 * math.ceil(math.log2(1 if self.profile.is_compact else max(1, 1.001 * reach))))
        if table is None or not can_serve(table, x, y, self.quick, self.factor):
            return None
        distances = self._own_distances(pair, reach) if may_hide_features else round_numbers(reach)
        (found,) = sides.elementwise(lambda s: ops.piecewise(s, table.rows))(distances * distances)
        if not table.has_values(found, self.profile.checked(distances)):
            return None
        if table.has_jump:
            return looked_up(table, ops.power(self.distance, 2), Coefficient(1))
        return looked_up(table, replace(self.quick, keeps_small_values=False), self.factor)

    def _own_distances(self, pair: Pair, reach: float) -> np.ndarray:
        """Return the distances of a sample of the pairs, the others that their grid has, if any, and round numbers."""
        n_rows, n_columns = pair.shape
        rows = sample_indices(n_rows, max(math.isqrt(MIN_PAIRS), MIN_PAIRS // n_columns), seed=1)
        columns = sample_indices(n_columns, MIN_PAIRS // len(rows), seed=2)
        squares = np.unique(sides.matrices(sides.plan_on(pair, Graph([self.exact])).take(rows, columns)))
        roots, top = np.sqrt(squares), reach * self.unit.value
        max_count = min(max(MIN_PAIRS, pair.n_pairs // 64), 1 << 20)
        on_grid = multiples(roots, top, max_count)
        if not len(on_grid):
            on_grid = np.sqrt(multiples(squares, top * top, max_count))
        return np.append(np.append(roots, on_grid) / self.unit.value, round_numbers(reach))


def _table(profile: Profile, top: int) -> Table | None:
    """Return a table for squared distances up to 2**top, from the cache if that is still valid.

    A function can change without notice, as a closure can, and a new function can reuse an old one's id. So a cached
    table is used only if the function still returns every value that the table was built from.
    """
    key = id(profile.function), profile.is_compact, top
    if known := _tables.get(key):
        table, samples = known
        if all(np.array_equal(profile.of_squares(t), values, equal_nan=True) for t, values in samples):
            return table
    samples = []

    def recorded(t: np.ndarray) -> np.ndarray:
        samples.append((t, values := profile.of_squares(t)))
        return values

    table = tabulate(recorded, top)
    # Using no table is always correct, so one sample is enough to remember a failure.
    _tables.keep(key, (table, samples[:1] if table is None else samples))
    return table
