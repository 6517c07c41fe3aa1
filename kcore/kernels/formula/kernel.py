"""The kernel itself, and its named parameters."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kcore._graph.nodes import Node
from kcore._graph.pending import Check, Deferred
from kcore._graph.vectors import Vectors
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import FINITE, Callback, Choice, Parameter, PerFeature
from kcore._kernel.properties import Definiteness, Guarantees, Traits
from kcore.kernels.formula.checking import check_trace, where_symmetric
from kcore.kernels.formula.exactness import exact_parts
from kcore.kernels.formula.expression import number
from kcore.kernels.formula.lowering import Lowering
from kcore.kernels.formula.patterns import with_accuracy
from kcore.kernels.formula.symmetry import is_symmetric
from kcore.kernels.formula.tracing import trace
from kcore.kernels.vector import VectorKernel

_OWN = PerFeature(FINITE, is_learned=True).in_length(None)


class _Named(Parameter):
    def check(self, subject: str, value: Any) -> None:
        if not isinstance(value, dict):
            raise TypeError(f"{subject} must be a dict from names to numbers, such as {{'c': 1.0}}, not {value!r}")
        for name, own in value.items():
            if not isinstance(name, str) or not name.isidentifier() or "__" in name or name in Formula._parameters:
                raise ValueError(
                    f"{subject} can't have the name {name!r}. It must be an identifier with no double underscore, "
                    f"and must not be one of {list(Formula._parameters)}."
                )
            _OWN.check(f"Formula's {name}", own)


class Formula(VectorKernel):
    """A kernel from your own NumPy function of one pair of rows, `k(x, y) = function(x, y, **parameters)`.

    The function is traced, and then runs in the compiled core like a built-in kernel, with gradients with respect to
    its parameters and to the points. No compiler is needed. The guide "Design your own kernel" lists the operations
    that the function may use.

    Parameters
    ----------
    function : callable
        Takes two 1-D arrays, and the parameters as keyword arguments, and returns one number. It must be symmetric in
        the two rows.
    parameters : dict, optional
        Maps each parameter's name to a number or a 1-D array. The positive parameters are included in `theta`.
        `set_params` and `with_bounds` accept these names.
    declared : {"unknown", "psd", "cpd", "nd"}
        The definiteness that you know the kernel to have. It is not verified; use `check_psd` to test a matrix.

    Examples
    --------
    >>> def cauchy(x, y, width):
    ...     return np.mean(1 / (1 + ((x - y) / width) ** 2))
    >>> k = Formula(cauchy, parameters={"width": 2.0}, declared="psd")
    >>> k([[0, 0]], [[0, 2], [4, 4]]).round(12)
    array([[0.75, 0.2 ]])
    >>> k.set_params(width=4.0)([[0, 0]], [[4, 4]])
    array([[0.5]])
    """

    function = Callback()
    parameters = _Named(default=None)
    declared = Choice(*map(str, Definiteness), default="unknown")

    def _named_parameters(self) -> dict[str, Parameter]:
        return dict.fromkeys(self.__dict__.get("parameters") or (), _OWN)

    def _get(self, name: str) -> Any:
        return self.parameters[name] if name in self._named_parameters() else super()._get(name)

    def _set(self, name: str, value: Any) -> None:
        if name in self._named_parameters():
            name, value = "parameters", self.parameters | {name: value}
        super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        return self._get(name) if name in self._named_parameters() else super().__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        """Set a named parameter as an attribute, unless the class has an attribute of that name, such as `theta`."""
        (super().__setattr__ if hasattr(type(self), name) else self._set)(name, value)

    def _check_together(self) -> None:
        """Drop the bounds of any parameter that is missing from a new `parameters` dict."""
        if self._bounds:
            self._bounds = {name: ends for name, ends in self._bounds.items() if name in self._named_parameters()}

    def _traits(self, n_features: int | None) -> Traits:
        caveat = "a Formula has only the guarantee that it declares"
        return Traits(Guarantees.of(Definiteness(self.declared)), caveat=caveat)

    def _formula_for(self, inputs: Inputs, vectors: Vectors) -> Callable[[Vectors], Node]:
        values = {name: _as_given(value) for name, value in (self.parameters or {}).items()}
        coefficients = {
            name: inputs.coefficient(self, name, np.array(value, np.float64)) for name, value in values.items()
        }
        learned = {name: number(each) for name, each in coefficients.items() if each.exponents}
        expression = trace(self.function, vectors.n_features, _copies(values) | learned)
        needs_symmetry = inputs.may_be_mirrored and not is_symmetric(expression)
        function = partial(_on_rows, self.function, values)

        def formula(vectors: Vectors) -> Node:
            lowering = Lowering(vectors, inputs.theta_indices(self), exact_parts(expression))
            node, reads = with_accuracy(lowering.node(expression, False)), (vectors.x, vectors.y)
            if not needs_symmetry:
                return Check(node, partial(check_trace, function), reads)
            inputs.pin(self)  # the function was seen to be symmetric only at these values
            return Deferred(node, partial(where_symmetric, function, lowering.node(expression.mirrored, False)), reads)

        return formula


def _as_given(value: Any) -> Any:
    """Convert to a Python number or an array. Integers stay integers, since they may be used as indices."""
    array = np.asarray(value)
    array = array.astype(np.int64 if array.dtype.kind in "iu" else np.float64)
    return array if array.ndim else array.item()


def _copies(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in values.items()}


def _on_rows(function: Callable[..., Any], values: dict[str, Any], x: np.ndarray, y: np.ndarray) -> float:
    return float(np.asarray(function(x, y, **_copies(values))).item())
