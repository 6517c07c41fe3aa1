"""Base classes for kernels that wrap one other kernel."""

from typing import ClassVar

from kcore._graph.nodes import Node
from kcore._kernel.distances import own_squared_distance
from kcore._kernel.inputs import Inputs
from kcore._kernel.learnable import Reads
from kcore._kernel.parameters import same_value, source
from kcore._kernel.parametrized import CALL, Part
from kcore._kernel.properties import Guarantees, Interval, Traits, shared_by
from kcore._prepare.support import Support
from kcore.kernels.base import Kernel


class Wrapper(Kernel):
    kernel = Part()
    _reads: ClassVar[Reads] = "nothing"
    #: The method of Kernel that builds it.
    _METHOD: ClassVar[str]

    def _parts(self) -> dict[str, Kernel]:
        return {"kernel": self.kernel}

    def _expression(self) -> tuple[str, int]:
        settings = [(getattr(self, name), each.default) for name, each in self._parameters.items() if name != "kernel"]
        arguments = ", ".join(source(value) for value, default in settings if not same_value(value, default))
        return f"{self.kernel._source(CALL)}.{self._METHOD}({arguments})", CALL

    def _fit(self, inputs: Inputs) -> None:
        self.kernel._fit(inputs)

    def _keeps_zeros(self) -> bool:
        return False

    def _like(self, inner: Traits, guarantees: Guarantees, values: Interval, caveat: str) -> Traits:
        """The traits of a function of the inner kernel."""
        return shared_by(
            [inner], guarantees, values, is_compact=inner.is_compact and self._keeps_zeros(), caveat=caveat
        )

    def _support(self, inputs: Inputs, threshold: float) -> Support | None:
        support = inputs.support(self.kernel, 0) if self._keeps_zeros() else None
        return support.loosened() if support and threshold else support


class InputWrapper(Wrapper):
    """A wrapper that transforms the inputs, and leaves the inner kernel's values as they are."""

    def _inner_inputs(self, inputs: Inputs) -> Inputs:
        raise NotImplementedError

    def _fit(self, inputs: Inputs) -> None:
        self.kernel._fit(self._inner_inputs(inputs))

    def _build(self, inputs: Inputs) -> Node:
        return self._inner_inputs(inputs).node(self.kernel)

    def _squared_distance(self, inputs: Inputs) -> Node | None:
        return own_squared_distance(self.kernel, self._inner_inputs(inputs))

    def _support(self, inputs: Inputs, threshold: float) -> Support | None:
        return self._inner_inputs(inputs).support(self.kernel, threshold)
