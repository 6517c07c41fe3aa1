"""The interface through which methods, solvers and integrations use a kernel, without touching its private names."""

from typing import Any

import numpy as np

from kcore._graph.graph import Graph
from kcore._graph.nodes import Node
from kcore._kernel.compiler import Compiled, Compiler, Purpose, values
from kcore._kernel.inputs import Compilation, Inputs
from kcore._kernel.parameters import NON_NEGATIVE, check_number
from kcore._kernel.properties import Guarantees
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair, Side
from kcore._prepare.support import Support
from kcore._run import dense
from kcore._run.plan import Plan, settled
from kcore._run.product import KernelOperator


class Call:
    """A kernel together with its two arguments."""

    def __init__(self, compiler: Compiler, pair: Pair, stays_single: bool = True) -> None:
        self.compiler, self.pair, self._stays_single = compiler, pair, stays_single

    @classmethod
    def of(cls, kernel: Any, X: Any, Y: Any = None, is_paired: bool = False) -> "Call":
        return cls(Compiler.of(kernel), Pair.of(X, Y, is_paired))

    def in_float64(self) -> "Call":
        return Call(self.compiler, self.pair, stays_single=False)

    def apart(self) -> "Call":
        """The same call with X and Y treated as separate samples, so that no noise is added on the diagonal."""
        return Call(self.compiler, self.pair._replace(is_one_sample=False), self._stays_single)

    def alone(self, side: Side | None = None) -> "Call":
        """The call for the Gram matrix of one side, by default X."""
        side = side or self.pair.x
        return Call(self.compiler, Pair(side, side, is_one_sample=True), self._stays_single)

    def along(self) -> "Call":
        """The call that pairs each row of X with itself."""
        return Call(self.compiler, Pair.along(self.pair.x), self._stays_single)

    def guarantees(self) -> Guarantees:
        return guarantees_of(self.compiler.kernel, self.pair.x.sample.width)

    def compiled(self, purpose: Purpose = values, with_theta: bool = False, with_points: bool = False) -> Compiled:
        return self.compiler.compiled(self.pair, purpose, with_theta, self._stays_single, with_points)

    def plan(self, purpose: Purpose = values, with_theta: bool = False, with_points: bool = False) -> Plan:
        """Derivatives in theta need a plan made `with_theta`, and those in X or Y need one made `with_points`."""
        graph, dtype, *_ = self.compiled(purpose, with_theta, with_points)
        return Plan(settled(graph, self.pair), self.pair, dtype)

    def matrix(self, purpose: Purpose = values) -> np.ndarray:
        return dense.dense(self.plan(purpose))

    def plan_with_gradient(self, only: int | None = None) -> Plan:
        """A plan for the kernel and its derivative in each entry of theta, or for the derivative in entry `only`."""
        graph, dtype, *_ = self.compiled(with_theta=True)
        graph = settled(graph, self.pair).with_gradient(range(self.compiler.kernel.n_dims))
        return Plan(graph if only is None else Graph([graph.outputs[1 + only]]), self.pair, dtype)

    def support(self, plan: Plan, threshold: float = 0.0) -> Support | None:
        """A set of pairs outside which |k| <= threshold, or None if none is known."""
        compilation = Compilation(self.pair, {}, stays_single=plan.dtype == np.float32)
        return Inputs(compilation, self.pair.is_one_sample).support(self.compiler.kernel, threshold)

    def operator(self) -> KernelOperator:
        plan = self.plan()
        return KernelOperator(plan, self.support(plan))

    def for_sparse(self, threshold: float | None) -> tuple[Plan, Support | None, float]:
        if threshold is not None:
            check_number("threshold", threshold, NON_NEGATIVE)
        plan = self.plan()
        with np.errstate(over="ignore"):
            cut = float(plan.dtype.type(threshold or 0))  # as NumPy would compare it with the dense result
        support = self.support(plan, cut)
        if support is None and threshold is None:
            raise ValueError(
                f"{self.compiler.kernel!r} has no exact zeros beyond a radius. Pass threshold= to drop zeros or "
                "small values, or neighbors= to keep each row's nearest, or multiply by a compact kernel such as "
                "Wendland, which keeps the matrix positive semi-definite."
            )
        return plan, support, cut


def each_part(kernel: Any, inputs: Inputs) -> list[Node]:
    """A `Purpose` that gives the terms of a sum as separate outputs."""
    return list(map(inputs.node, kernel._parts().values()))


def inputs_on(side: Side, keeps_fits: bool = False) -> Inputs:
    """The inputs for code that reads a single argument's data directly, such as a fit or a feature map."""
    return Inputs(Compilation(Pair(side, side, is_one_sample=True), {}, True, keeps_fits), is_one_sample=True)


def read_rows(kernel: Any, name: str, data: Any) -> Sample:
    """Read and check the data as the kernel would, so that its rows can be counted and selected."""
    side = Side(Sample(name, data))
    Call(Compiler.of(kernel), Pair.along(side)).plan()
    return side.sample


def guarantees_of(kernel: Any, n_features: int | None) -> Guarantees:
    return kernel._traits(n_features).guarantees


def parts_of(kernel: Any) -> dict[str, Any]:
    """The kernel and all those inside it, by the prefix of their parameters."""
    return dict(kernel._walk())


def parts_on_objects(kernel: Any) -> list[Any]:
    """The parts that don't take their rows as vectors, and so have no derivative in the points."""
    return [part for _, part in kernel._walk() if part._reads == "objects" and not hasattr(part, "_formula_for")]


def warn_if_at_bounds(kernel: Any) -> None:
    """Warn of parameters at their bounds. This works on scikit-learn's kernels too, which have the same method."""
    kernel._check_bounds_params()


def lacks_fit(kernel: Any) -> bool:
    """Whether it has parts that learn from data, and none of them is fitted."""
    parts = learning_parts(kernel)
    return bool(parts) and all(part._fitted is None for part in parts)


def complete_fit(kernel: Any, X: Any) -> Any:
    """Fit on X, in place, the parts that aren't fitted yet. Returns the kernel."""
    kernel._fit(inputs_on(Side(Sample("X", X)), keeps_fits=True))
    return kernel


def learning_parts(kernel: Any) -> list[Any]:
    """The parts that learn statistics in `fit`, rather than only the columns' order or the kernels inside them."""
    return [part for _, part in kernel._walk() if part._needs_fit()]
