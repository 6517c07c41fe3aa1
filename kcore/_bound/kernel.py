"""A kernel bound to its data."""

import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from kcore._bound import alignment, gradients, neighbors
from kcore._bound.checked import CheckedOperator
from kcore._bound.features import LinearFeatures
from kcore._bound.nearby import Nearby
from kcore._bound.operator import KernelOperator
from kcore._bound.quick import quick_matrix
from kcore._bound.theta import Template, learned_at
from kcore._graph import ops
from kcore._graph.coefficients import Coefficient
from kcore._graph.graph import Graph
from kcore._graph.nodes import ALL, Index, Node
from kcore._graph.ranking import ranking
from kcore._graph.terms import EQUAL
from kcore._graph.vectors import Vectors
from kcore._kernel.compiler import Compiler, Purpose, Request
from kcore._kernel.definition import Definition
from kcore._kernel.distances import distances
from kcore._kernel.inputs import ROW_NUMBERS, Compilation, Inputs
from kcore._kernel.parameters import NON_NEGATIVE, check_number
from kcore._kernel.properties import Guarantees
from kcore._lazy import lazy
from kcore._prepare.rows import take_rows
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair, Side
from kcore._prepare.support import MARGIN, Support
from kcore._run import conditionals, csr, dense, nearest, origin, pairs, sums
from kcore._run.conditionals import Marginals
from kcore._run.plan import Plan
from kcore._run.products import Demand, Multiplier
from kcore._warnings import warn

_MIN_THETA = -708
_FEW_PAIRS = 1 << 19  # one product on fewer takes less time than finding and searching a support
_MANY_PAIRS = 1 << 26  # with fewer, multipoles can't repay their set-up within one product
#: The tolerance of `close_matmul`, and the relative error above which its vectors cancel too much for that.
_CLOSE_TOL, _CLOSE_ERROR = 1e-12, 1e-7


def read_rows(kernel: Definition, name: str, data: Any) -> Sample:
    """Read and check the data as the kernel would, so that its rows can be counted and selected."""
    return BoundKernel.of(kernel, Sample.of(name, data), is_paired=True).checked().samples[0]


def _off_diagonal(kernel: Definition, inputs: Inputs) -> list[Node]:
    is_own = Vectors(ROW_NUMBERS, ROW_NUMBERS).leaf(EQUAL, Coefficient(1.0))
    return [ops.multiply(inputs.node(kernel), ops.affine(is_own, -1, 1))]


class EncodedRows(NamedTuple):
    """X as one of the kernel's terms reads it."""

    values: Any
    is_inner_product: bool
    has_weight: bool


class Box(NamedTuple):
    """The bounds of Y's points, as one region of a support sees them. Beyond a scaled distance of 1, k is 0."""

    low: np.ndarray
    high: np.ndarray
    inverse_length_scales: float | np.ndarray
    norm: float


class BoundKernel:
    """The matrix k(X, Y), of which nothing is computed until it is asked for. X and Y are read once.

    Some methods return a view: another BoundKernel, which shares the prepared data and the compiled graphs.
    """

    def __init__(
        self,
        compiler: Compiler,
        pair: Pair,
        request: Request = Request(),  # noqa: B008
        theta: np.ndarray | None = None,
        templates: dict[tuple[Pair, Request], Template] | None = None,
    ) -> None:
        self._compiler, self._pair, self._request, self._theta = compiler, pair, request, theta
        self._templates = {} if templates is None else templates
        #: For a view of a plan: the BoundKernel that it came from, and the rows and columns that it took.
        self._source: tuple[BoundKernel, Index, Index] | None = None

    @classmethod
    def of(
        cls, kernel: Definition, X: Any, Y: Any = None, *, is_paired: bool = False, is_kept: bool = False
    ) -> "BoundKernel":
        """X and Y are data, or Samples. If it `is_paired` only the diagonal is needed; if it `is_kept`, many runs."""
        return cls(Compiler.of(kernel), Pair.of(X, Y, is_paired, is_kept))

    @staticmethod
    def quick(kernel: Definition, X: Any, Y: Any, *options: Any) -> np.ndarray | None:
        """`quick_matrix`: that of a small call on plain numbers, which needs no binding. None for any other call."""
        return quick_matrix(Compiler.of(kernel), X, Y, *options)

    # What it is.

    @lazy
    def kernel(self) -> Any:
        """The kernel at the current theta. It must not be changed."""
        if self._theta is None:
            return self._compiler.kernel
        kernel = self._compiler.kernel.clone_with_theta(self._theta)
        if kernel.n_dims == len(self._theta):
            return kernel
        # A value that underflows to 0 would leave theta, and the derivatives after it would move up.
        return self._compiler.kernel.clone_with_theta(self._theta.clip(min=_MIN_THETA))

    @property
    def samples(self) -> tuple[Sample, Sample]:
        return self._pair.x.sample, self._pair.y.sample

    @property
    def guarantees(self) -> Guarantees:
        return self.kernel._traits(self.samples[0].width).guarantees

    def checked(self) -> "BoundKernel":
        """Read and check the data now. All that follows does so too."""
        _ = self._plan
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return self._plan.shape

    @property
    def dtype(self) -> np.dtype:
        return self._plan.dtype

    @property
    def is_symmetric(self) -> bool:
        return self._plan.symmetric

    @property
    def runs_in_python(self) -> bool:
        return bool(self._plan.window)

    @lazy
    def cost_per_pair(self) -> float:
        """Rough nanoseconds, or inf if Python computes the values."""
        return math.inf if self._plan.window else self._plan.program().cost_per_pair

    @property
    def cost(self) -> float:
        """Rough nanoseconds that one of the core's threads would take for the whole matrix."""
        n_pairs = math.prod(self.shape) / (2 if self.is_symmetric else 1)
        return n_pairs if self._plan.window or n_pairs < _FEW_PAIRS / 64 else n_pairs * (1 + self.cost_per_pair / 4)

    @property
    def is_compact(self) -> bool:
        return self._support is not None

    @property
    def density(self) -> float:
        """Roughly the fraction of the pairs at which k can be non-zero."""
        return 1.0 if self._support is None else self._support.density(self.shape)

    def encoded_rows(self) -> list[EncodedRows]:
        leaves = self._plan.leaves()
        return [EncodedRows(x.values, t.has_origin, t.numbers is None or t.numbers.any()) for t, x, _ in leaves]

    def features(self) -> LinearFeatures | None:
        """If k(X) is F F' for a known matrix F, that matrix."""
        return LinearFeatures.of(self._specialized._plan)

    def boxes(self, threshold: float | None) -> list[Box] | None:
        """A box for each region outside which |k| <= threshold, or None if none is known. Any diagonal is left out."""
        support = self._above(threshold)[1]
        if support is None or not support.is_searchable:
            return None
        boxes = []
        for region in support.regions:
            rows, scales = region.points[1].values, region.inverse_length_scales / MARGIN
            ends = rows.min(axis=0, initial=np.inf), rows.max(axis=0, initial=-np.inf)
            boxes.append(Box(*ends, scales, np.inf if region.is_box else 2))
        return boxes

    # Views that bind again.

    def at(self, theta: np.ndarray) -> "BoundKernel":
        """The kernel at another theta. The graphs are compiled once, and again only where a guard fails."""
        assert self._source is None
        request = self._request
        if not request.serves_any_theta:
            request = request._replace(with_theta=True, serves_any_theta=True)
        return BoundKernel(self._compiler, self._pair, request, np.array(theta, np.float64), self._templates)

    def in_float64(self) -> "BoundKernel":
        is_known_wide = "_plan" in self.__dict__ and self.dtype == np.float64
        return self if is_known_wide else self._rebound(self._pair, self._request._replace(stays_single=False))

    def without_noise(self) -> "BoundKernel":
        """X and Y as separate samples, so that nothing is added on the diagonal."""
        return self._rebound(self._pair._replace(is_one_sample=False), self._request)

    def gram(self, of_y: bool = False) -> "BoundKernel":
        side = self._pair.y if of_y else self._pair.x
        return self._rebound(Pair(side, side, is_one_sample=True), self._request)

    def paired(self) -> "BoundKernel":
        """Each row of X with itself, for `diagonal`."""
        return self._rebound(Pair.along(self._pair.x), self._request)

    def of_rows(self, rows: np.ndarray) -> "BoundKernel":
        """Some rows of X, against a separate Y. Unlike `take`, it reads them anew."""
        sample = Sample("X", take_rows(self.samples[0], rows, shares_objects=True))
        return self._rebound(Pair(Side(sample, self._pair.y), self._pair.y), self._request).checked()

    def computing(self, purpose: Purpose) -> "BoundKernel":
        """Something else than the kernel's values, such as its distances."""
        return self._rebound(self._pair, self._request._replace(purpose=purpose))

    def off_diagonal(self) -> "BoundKernel":
        """k(X) with exact zeros on its diagonal."""
        return self.computing(_off_diagonal)

    def as_metric(self) -> "BoundKernel":
        """The distances in the kernel's feature space. It warns if their squares may be negative."""
        bound = self.computing(distances).checked()
        if not bound.guarantees.cpd:
            warn(
                f"{self.kernel!r} is not known to be PSD or CPD, so its squared distances may be negative; those give "
                "0. Call k.explain() to see why."
            )
        return bound

    def _rebound(self, pair: Pair, request: Request) -> "BoundKernel":
        assert self._source is None
        return BoundKernel(self._compiler, pair, request, self._theta, self._templates)

    # Views of the plan. They come last, since they can't be bound again.

    def take(self, rows: Index, columns: Index = ALL) -> "BoundKernel":
        return self._with(self._plan.take(rows, columns), rows, columns)

    def about_middle(self) -> "BoundKernel":
        """Inner products about the middle of the leading side's rows. It is this object if no column is far from 0."""
        plan = origin.about_middle(self._plan)
        return self if plan is self._plan else self._with(plan)

    def with_gradient(self, only: int | None = None) -> "BoundKernel":
        """The kernel followed by its derivative in each entry of theta, or just the derivative in entry `only`."""
        plan = self._plan_for_derivatives()
        graph = plan.graph.with_gradient(range(len(self._compiler.theta)))
        return self._with(plan.related(graph if only is None else Graph([graph.outputs[1 + only]]), {}, plan.dtype))

    def _with(self, plan: Plan, rows: Index = ALL, columns: Index = ALL) -> "BoundKernel":
        view = BoundKernel(self._compiler, self._pair, self._request, self._theta, self._templates)
        view._source, view._plan = (self, rows, columns), plan
        return view

    # Results. Where there are several outputs, `fill` and `diagonals` give them all.

    def dense(self, out: np.ndarray | None = None, progress: bool = False) -> np.ndarray:
        return dense.dense(self._plan, out, progress)

    def dense_with_gradient(self, out: np.ndarray | None, progress: bool) -> tuple[np.ndarray, np.ndarray]:
        return dense.dense_with_gradient(self.with_gradient()._plan, out, progress)

    def distances(self, out: np.ndarray | None = None, is_condensed: bool = False) -> np.ndarray:
        """`dense` for a metric, or else the vector of the entries above the diagonal. `out` isn't checked."""
        return dense.distances(self._plan, out, is_condensed)

    def fill(self, out: np.ndarray, progress: bool = False) -> bool:
        """Write the matrix, or each output's along a first axis. Returns whether all is finite, and doesn't warn."""
        return dense.fill(self._plan, [out] if out.ndim == 2 else list(out), progress)

    def blocks(self, height: int | None, progress: bool) -> Iterator[tuple[slice, np.ndarray]]:
        return dense.by_rows(self._plan, height, progress)

    def diagonal(self, warns: bool = True) -> np.ndarray:
        return pairs.diagonal(self._plan, warns)[0]

    def diagonals(self) -> np.ndarray:
        return pairs.diagonal(self._plan, warns=False)

    def pairs(self, rows: np.ndarray, columns: np.ndarray, warns: bool = True) -> np.ndarray:
        return pairs.at_pairs(self._plan, rows, columns, warns)[0]

    def at_columns(self, columns: np.ndarray, is_wide: bool) -> np.ndarray:
        """The entries (i, columns[i, j]), in float64 if `is_wide`. An undefined value gives no warning."""
        plan = self._plan.in_float64() if is_wide else self._plan
        return pairs.at_columns(plan, columns, warns=not plan.graph.undefined)[0]

    def row_means(self) -> np.ndarray:
        return sums.row_means(self._plan)[0]

    def lost_by_moving(self) -> np.ndarray:
        """For each row of X, what `about_middle` takes from its values, apart from what is constant in each column."""
        return origin.lost_by_moving(self._specialized._plan)

    def matmul(self, V: np.ndarray, is_by_pairs: bool = False) -> np.ndarray:
        """One product with a C-contiguous float64 matrix. An overflow shows in the result, without a warning."""
        demand = Demand(is_by_pairs=is_by_pairs)
        if self.runs_in_python or (math.prod(self.shape) >= _FEW_PAIRS and self._has_thin_support):
            return Multiplier(self._for_products._plan.in_float64(), self._support, demand)(V)
        return Multiplier(self._plan.in_float64(), None, demand)(V)

    def close_matmul(self, V: np.ndarray) -> np.ndarray:
        """`matmul` in float64, by multipoles if that is quicker and exact rows show its errors to be negligible."""
        if math.prod(self.shape) < _MANY_PAIRS or self.is_compact:
            return self.matmul(V)
        if (operator := CheckedOperator(self, _CLOSE_TOL, n_products=1)).quick_cost(V.shape[1]) == math.inf:
            return self.matmul(V)
        return operator.checked(V, lambda product: _CLOSE_ERROR * np.linalg.norm(product, axis=0)).product

    def operator(self, tol: float = 0, n_products: int = 1, is_by_pairs: bool = False) -> KernelOperator:
        """The more products are expected, the longer it may take to prepare for them."""
        check_number("tol", tol, NON_NEGATIVE)
        return KernelOperator(self._for_products._plan, self._support, Demand(float(tol), n_products, is_by_pairs))

    def sparse(self, threshold: float | None = None, count: int | None = None) -> csr_array:
        """The entries above the threshold, or those of each row's `count` nearest columns."""
        if count is None:
            return csr.csr(*self._above(threshold))
        if threshold is not None:
            check_number("threshold", threshold, NON_NEGATIVE)
        return neighbors.at_nearest(self.search(), count, threshold or 0)

    def estimate_nnz(self, threshold: float | None) -> int:
        return csr.estimate_nnz(*self._above(threshold))

    def search(self, by: neighbors.By = "distance") -> neighbors.Search:
        return neighbors.Search(self._specialized, by)

    def nearby(self, term: neighbors.Term = (), among_columns: Nearby | None = None) -> Nearby:
        """A quick search that may miss a few of the nearest rows. Unless Y is X, it needs that of Y with itself."""
        return Nearby(self._specialized, term, among_columns)

    def nearest(self, count: int, by: neighbors.By = "distance") -> neighbors.Neighbors:
        return neighbors.nearest(self.search(by), count)

    def smallest(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The columns of each row's smallest values, after the keys by which they were ranked."""
        plan = self._specialized._plan
        assert plan.is_whole
        return nearest.shortlists(plan, ranking(plan.outputs[0]), count, nearest.Among())

    def contract(self, W: Any, wrt: Collection[str], checks_weights: bool = True) -> dict[str, Any]:
        """The gradients of sum_ij W_ij k(x_i, y_j), by name: "theta", "X" or "Y". W is a matrix, or an `Outer`."""
        return gradients.contracted(self, W, wrt, checks_weights)

    def contract_symmetric(self, W: np.ndarray) -> np.ndarray:
        """The gradient in theta alone, for a symmetric matrix of float64 that needs no checks."""
        return gradients.in_theta(self._plan_for_derivatives(), W, len(self._compiler.theta))

    def alignment(self, Z: np.ndarray, with_gradient: bool) -> tuple[float, np.ndarray]:
        """The cosine between the centred matrix and Z Z', whose norm is 1, and its derivatives in theta."""
        plan = self._plan_for_derivatives() if with_gradient else self._plan
        return alignment.alignment(plan, Z, len(self._compiler.theta) if with_gradient else 0)

    def centered_products(self, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The Frobenius products among the outputs' centred matrices and Z Z', and each output's rounding error."""
        return alignment.centered_products(self._plan, Z)

    def conditionals(
        self,
        among: "BoundKernel",
        marginals: tuple[Marginals, Marginals],
        rows: np.ndarray,
        neighbors: np.ndarray,
        data: np.ndarray,
        keeps_weights: bool,
        right_sides: np.ndarray | None = None,
        powers: np.ndarray | None = None,
    ) -> Iterator[conditionals.Batch]:
        """The Gaussian distributions of some rows of X, given their neighbours in Y. `among` is the kernel on Y."""
        plans = self._plan, among._plan
        return conditionals.condition(plans, marginals, rows, neighbors, data, keeps_weights, right_sides, powers)

    # Plans and supports.

    @lazy
    def _plan(self) -> Plan:
        if self._theta is None:
            return self._compiler.compiled(self._pair, self._request).plan_on(self._pair)
        with suppress(Exception):  # a Formula's function may work only with plain numbers, and so have no derivative
            return self._plan_at_theta
        return self._specialized._plan

    @lazy
    def _plan_at_theta(self) -> Plan:
        assert self._theta is not None
        key, learned = (self._pair, self._request), learned_at(self._compiler, self._theta)
        if learned is not None:
            with suppress(ValueError):  # the kernel may be invalid on this data only at its first theta
                template = self._templates.get(key) or self._templates.setdefault(key, Template(self._compiler, *key))
                if plan := template.plan_at(learned):
                    return plan
        template = Template(self._specialized._compiler, self._specialized._pair, self._request)
        if learned is not None:
            self._templates[key] = template
        return template.plan

    def _plan_for_derivatives(self, with_theta: bool = True, with_points: bool = False) -> Plan:
        is_moved = self._theta is not None
        request = Request(*self._request[:2], with_theta or is_moved, is_moved, with_points)
        bound = self if request == self._request else self._rebound(self._pair, request)
        return bound._plan_at_theta if is_moved and bound._source is None else bound._plan

    @property
    def _specialized(self) -> "BoundKernel":
        """The kernel compiled for its current values, which searches, supports and features depend on."""
        return self if self._theta is None else self._at_current_values

    @lazy
    def _at_current_values(self) -> "BoundKernel":
        assert self._source is None
        # New sides, or the old ones would collect each compilation's encodings.
        x = Side(self._pair.x.sample)
        pair = self._pair._replace(x=x, y=x if self._pair.y is self._pair.x else Side(self._pair.y.sample, x))
        request = self._request._replace(with_theta=False, serves_any_theta=False)
        return BoundKernel(Compiler(self.kernel), pair, request)

    @property
    def _for_products(self) -> "BoundKernel":
        return self if self._support is None else self._specialized

    @lazy
    def _support(self) -> Support | None:
        """The pairs outside which k is exactly 0, or None. Whether there are such pairs doesn't depend on theta."""
        if self._source is not None:
            whole, rows, columns = self._source
            if whole._support is None or rows is columns is ALL:
                return whole._support
            return whole._support.take(rows, columns) if whole._support.regions else None
        support = self._support_above(0)
        return support if support is None or self._theta is None else self._specialized._support

    @lazy
    def _has_thin_support(self) -> bool:
        """Whether, at a glance, a search of the support would repay its trees within one product."""
        if self._source is not None:
            return self._source[0]._has_thin_support
        return self._support is not None and self._support.is_thin(self.shape, n_sampled=100)

    def _support_above(self, threshold: float) -> Support | None:
        compilation = Compilation(self._pair, stays_single=self.dtype == np.float32)
        return Inputs(compilation, self._pair.is_one_sample).support(self._compiler.kernel, threshold)

    def _above(self, threshold: float | None) -> tuple[Plan, Support | None, float]:
        """The plan, the pairs outside which |k| <= threshold, and the threshold in the result's type."""
        if threshold is not None:
            check_number("threshold", threshold, NON_NEGATIVE)
        bound = self._specialized
        with np.errstate(over="ignore"):
            cut = float(bound.dtype.type(threshold or 0))  # as NumPy would compare it with the dense result
        support = bound._support_above(cut) if cut else bound._support
        if support is None and threshold is None:
            raise ValueError(
                f"{self.kernel!r} has no exact zeros beyond a radius. Pass threshold= to drop zeros or "
                "small values, or neighbors= to keep each row's nearest, or multiply by a compact kernel such as "
                "Wendland, which keeps the matrix positive semi-definite."
            )
        return bound._plan, support, cut
