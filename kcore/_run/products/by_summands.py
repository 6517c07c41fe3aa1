"""The product of a sum of kernels, each of which takes its own way in nearly linear time."""

import math
from functools import reduce
from operator import iadd
from typing import NamedTuple, Protocol

import numpy as np

from kcore._core.sinks import write_dense
from kcore._graph import ops, precision, terms
from kcore._graph.codes import Op
from kcore._graph.graph import Graph
from kcore._graph.linear import terms_of
from kcore._graph.nodes import ALL, Leaf, Node, Operation
from kcore._lazy import lazy
from kcore._prepare.support import Support, sample_pairs
from kcore._run.plan import Plan
from kcore._run.products.all_tiles import AllTiles, has_overflowed
from kcore._run.products.by_features import Features, ScaledFeatures
from kcore._run.products.by_sorting import Sweeps
from kcore._run.products.demand import Cost, Demand
from kcore._run.products.multipole import costs
from kcore._run.products.multipole.accuracy import MIN_TOL
from kcore._run.products.multipole.product import Multipole
from kcore._run.products.profiles import Profile, merged, profiles_of

#: Fewer pairs, and fewer nanoseconds, would be over before a better way is found.
_FEW_PAIRS, _WORTH_A_LOOK = 1 << 21, 1e7
#: Rough nanoseconds for each row of a support's search, and for each of its pairs, beside the kernel's own.
_PER_SEARCHED_ROW, _PER_FOUND_PAIR = 150, 1.5
_PER_VECTOR = 0.04  # for each pair of the tiles
_MIN_GAIN = 1.3  # estimates are rough
_FAINT = 1e-9  # a smaller mean of a row, beside the kernel's peak, would keep few digits in a series


class Part(Protocol):
    """A way to multiply by one summand. Its vectors are rows."""

    #: As predicted, and after `prepare` as found.
    cost: Cost

    def prepare(self, max_cost: float) -> None:
        """Build what products need. It may stop early once its cost for one vector exceeds this."""

    def multiply(self, vectors: np.ndarray) -> np.ndarray: ...


class _Summands(NamedTuple):
    parts: list[Part]
    constant: float
    #: The other summands, which need all their tiles.
    rest: Plan | None

    @property
    def cost(self) -> Cost:
        return sum((part.cost for part in self.parts), Cost() if self.rest is None else _cost_of_tiles(self.rest))

    def multiply(self, factor: np.ndarray) -> np.ndarray:
        vectors = np.ascontiguousarray(factor.T)
        product = reduce(iadd, (part.multiply(vectors) for part in self.parts))
        if self.constant:
            product += self.constant * vectors.sum(axis=1, keepdims=True)
        if self.rest is not None:
            product += AllTiles(self.rest, None, Demand()).multiply(factor).T
        return product.T


class BySummands:
    def __init__(self, plan: Plan, support: Support | None, demand: Demand) -> None:
        self.plan, self.support, self.demand = plan, support, demand

    def cost(self, n_vectors: int) -> float:
        """The nanoseconds for one product, once all is prepared; or inf if the other strategies are quicker."""
        plan, n_products = self.plan, self.demand.n_products
        is_small = math.prod(plan.shape) < (_FEW_PAIRS if self.support is None or n_products > 1 else 8 * _FEW_PAIRS)
        if is_small or self.demand.is_by_pairs or plan.window or plan.precision > precision.DOUBLE:
            return math.inf
        if n_products * (usual := self._exact.of(n_vectors, n_products)) < _WORTH_A_LOOK:
            return math.inf
        if _MIN_GAIN * self._predicted.of(n_vectors, n_products) > usual:
            return math.inf
        found = self._prepared.cost._replace(setup=0)
        # A part that lost with one vector has stopped preparing.
        is_quicker = all(found.of(count) < self._exact.of(count, n_products) for count in (1, n_vectors))
        return found.of(n_vectors) if is_quicker else math.inf

    @np.errstate(all="ignore")
    def multiply(self, factor: np.ndarray) -> np.ndarray | None:
        if self.cost(factor.shape[1]) == math.inf:
            return None
        product = self._prepared.multiply(factor)
        if len(rows := self._faint_rows):
            product[rows] = AllTiles(self.plan.take(rows, ALL), None, self.demand).multiply(factor)
        return None if has_overflowed(factor, product) else product

    @lazy
    def _faint_rows(self) -> np.ndarray:
        """Rows far out in the kernel's tails. Unless a tolerance was asked for, they keep their relative accuracy."""
        multipoles = [part for part in self._prepared.parts if isinstance(part, Multipole) and not part.tol]
        if self.plan.symmetric or self.support is not None or not multipoles:
            return np.empty(0, np.intp)
        peak = sum(abs(part.profile(np.zeros(1))[0]) for part in multipoles)
        means = self._prepared.multiply(np.full((self.plan.shape[1], 1), 1 / self.plan.shape[1]))
        return np.flatnonzero(np.abs(means) < _FAINT * peak)

    @lazy
    def _predicted(self) -> Cost:
        summands = self._summands()
        return summands.cost if summands.parts else Cost(fixed=math.inf)

    @lazy
    def _prepared(self) -> _Summands:
        summands = self._summands()  # anew, so that no other thread sees them half prepared
        for part in summands.parts:
            part.prepare(self._exact.of(1, self.demand.n_products))
        return summands

    def _summands(self) -> _Summands:
        budget = self.demand.n_products * self._exact.of(1, self.demand.n_products)
        return _summands_of(self.plan, self.demand, max_trees=budget / costs.MIN_SETUP)

    @lazy
    def _exact(self) -> Cost:
        tiles, support, shape = _cost_of_tiles(self.plan), self.support, self.plan.shape
        if support is None:
            return tiles
        n_pairs = support.density(shape, n_sampled=min(300, math.isqrt(max(shape)))) * math.prod(shape)
        per_pair, search = _PER_FOUND_PAIR + self.plan.program().cost_per_pair, _PER_SEARCHED_ROW * shape[0]
        searched = Cost(search, search + n_pairs * per_pair, n_pairs / 2)
        return min(tiles, searched, key=lambda cost: cost.of(1))


def _cost_of_tiles(plan: Plan) -> Cost:
    n_pairs = math.prod(plan.shape)
    return Cost(0, n_pairs * plan.program().cost_per_pair / (2 if plan.symmetric else 1), n_pairs * _PER_VECTOR)


def _summands_of(plan: Plan, demand: Demand, max_trees: float) -> _Summands:
    (weights, constants), parts, profiles, rest = _terms_of(plan), list[Part](), list[Profile](), list[Node]()
    tol = demand.tol if demand.tol >= MIN_TOL else 0
    for node, weight in weights.items():
        leaf = node if isinstance(node, Leaf) else None
        if leaf and (sweeps := Sweeps.of(plan, leaf, weight)):
            parts.append(sweeps)
            constants.append(sweeps.constant)
        elif features := Features.of(plan, leaf, weight) if leaf else Features.of_power(plan, node, weight):
            parts.append(features)
        elif scaled := ScaledFeatures.of_product(plan, node, weight):
            parts.append(scaled)
        elif (found := profiles_of(plan, node, weight, max_trees)) and (tol or _is_on_a_curve(found[0])):
            profiles += found
        else:
            rest.append(ops.affine(node, weight))
    profiles = merged(profiles)
    # Summands may cancel, and the tolerance is for their sum.
    is_alone = len(weights) == len(profiles) == 1 and not any(constants)
    max_error = tol * _peak_of(plan) / len(profiles) if tol and profiles and not is_alone else math.inf
    parts += [Multipole(profile, tol, max_error, demand.n_products) for profile in profiles]
    # Beyond a compact kernel's radius, the product must be exactly 0.
    constant = math.fsum(constants)
    constant = 0 if abs(constant) <= 1e-15 * max(map(abs, constants)) else constant
    return _Summands(parts, constant, plan.summand(reduce(ops.add, rest)) if rest and parts else None)


def _terms_of(plan: Plan) -> tuple[dict[Node, float], list[float]]:
    """The kernel as a weighted sum of nodes and some constants. A clamp that only rounding could reach is left out."""
    weights, constants, waiting = dict[Node, float](), list[float](), [(plan.graph.derived(_without_aliases), 1.0)]
    while waiting:
        node, factor = waiting.pop()
        own, constant = terms_of(node, plan.value_of)
        constants.append(factor * constant)
        for term, weight in own.items():
            if isinstance(term, Operation) and _is_complement(plan, term):
                constants.append(factor * weight)
                waiting.append((term.inputs[0], -factor * weight * plan.value_of(term.a)))
            elif weight:
                weights[term] = weights.get(term, 0) + factor * weight
    return weights, constants


def _without_aliases(graph: Graph) -> Node:
    return graph.rewritten(lambda node: node.inputs[0] if node.kind == "alias" else None).outputs[0]


def _is_complement(plan: Plan, node: Operation) -> bool:
    """Whether it is 1 - a s."""
    if node.op is not Op.RAMP:
        return node.op is Op.COMPLEMENT
    (source,) = node.inputs
    if not (isinstance(source, Leaf) and source.term is terms.CAPPED and source.per_feature is not None):
        return False
    slopes, caps = np.split(plan.value_of(source.per_feature), 2)
    return plan.value_of(node.a) * math.fsum(slopes * caps) <= 1 + 1e-14


def _is_on_a_curve(profile: Profile) -> bool:
    """On a line, or on the circle of a periodic column, series that are as accurate as the kernel stay short."""
    x, y, *_ = profile.distance
    if x.shape[1] != 2:
        return x.shape[1] == 1
    radius = math.hypot(*x[0])
    return all(np.allclose(np.hypot(*rows.T), radius, rtol=1e-14, atol=0) for rows in (x[:8], x, y))


def _peak_of(plan: Plan) -> float:
    """The largest size among a sample of the values."""
    rows, columns = sample_pairs(plan.shape, 256)
    values = np.empty((len(rows), len(columns)))
    write_dense(plan.take(rows, rows if plan.symmetric else columns).program(), [values])
    return float(np.abs(values).max())
