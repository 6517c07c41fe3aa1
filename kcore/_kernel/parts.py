"""What solvers and integrations may ask of a kernel and its parts, without touching its private names."""

from typing import Any, TypeVar

from kcore._graph.nodes import Node
from kcore._kernel.definition import Definition
from kcore._kernel.inputs import Inputs, inputs_on
from kcore._prepare.sample import Sample
from kcore._prepare.side import Side

AnyKernel = TypeVar("AnyKernel", bound=Definition)


def parts_of(kernel: AnyKernel) -> list[AnyKernel]:
    """The kernel and all those inside it."""
    return [part for _, part in kernel._walk()]


def each_part(kernel: Definition, inputs: Inputs) -> list[Node]:
    """A `Purpose` that gives the terms of a sum as separate outputs."""
    return list(map(inputs.node, kernel._parts().values()))


def warn_if_at_bounds(kernel: Any) -> None:
    """Warn of parameters at their bounds. This works on scikit-learn's kernels too, which have the same method."""
    kernel._check_bounds_params()


def learning_parts(kernel: Definition) -> list[Definition]:
    """The parts that learn statistics in `fit`, rather than only the columns' order or the kernels inside them."""
    return [part for part in parts_of(kernel) if part._needs_fit()]


def lacks_fit(kernel: Definition) -> bool:
    """Whether it has parts that learn from data, and none of them is fitted."""
    parts = learning_parts(kernel)
    return bool(parts) and all(part._fitted is None for part in parts)


def fit_on(kernel: AnyKernel, sample: Sample, keeps_fits: bool = False) -> AnyKernel:
    """Fit the kernel in place, and return it. With `keeps_fits`, the parts that are fitted stay as they are."""
    kernel._fit(inputs_on(Side(sample), keeps_fits))
    return kernel


def complete_fit(kernel: AnyKernel, X: Any) -> AnyKernel:
    return fit_on(kernel, Sample.of("X", X), keeps_fits=True)
