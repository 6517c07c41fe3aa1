"""What a kernel's author fills in, which is all that the compiler knows of a kernel."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from kcore._graph.nodes import Node
from kcore._kernel.learnable import Learnable
from kcore._kernel.properties import Traits
from kcore._prepare.sample import Sample
from kcore._prepare.support import Support

if TYPE_CHECKING:
    from kcore._kernel.inputs import Inputs


class Definition(Learnable):
    """Only `_build` is needed."""

    #: A kernel whose traits depend on its parameters or on the width overrides `_traits` instead.
    _TRAITS: ClassVar[Traits] = Traits()
    #: Whether its parts get the very rows that it gets.
    _passes_inputs_on: ClassVar[bool] = False

    def _build(self, inputs: "Inputs") -> Node:
        """The graph node that computes this kernel's values. Derivatives are derived from it."""
        raise TypeError("Kernel is only a base class; use Custom to define a kernel")

    def _traits(self, n_features: int | None) -> Traits:
        return self._TRAITS

    def _support(self, inputs: "Inputs", threshold: float) -> Support | None:
        """A set of pairs outside which |k| <= threshold, or None if larger values could be anywhere."""
        return None

    def _squared_distance(self, inputs: "Inputs") -> Node | None:
        """k(x, x) + k(y, y) - 2 k(x, y) in a form free of cancellation far from the origin, if the kernel has one."""
        return None

    def _fit(self, inputs: "Inputs") -> None:
        """Set `_fitted` from X. By default that is the order of a table's columns, as a tuple."""
        if self._reads == "nothing" or inputs.keeps_fit_of(self):
            return
        self.__dict__.pop("_fitted", None)
        if len(labels := inputs.ask(lambda x, y: x.labels) or ()) > 1:
            self._fitted = tuple(labels)

    def _needs_fit(self) -> bool:
        """Whether this kernel itself, apart from its parts, compares two samples only once it is fitted."""
        return False

    def _scale_points(self, sample: Sample) -> np.ndarray | None:
        """For a kernel on objects that has a length scale: points whose typical distance is that scale."""
        return None

    @property
    def _column_order(self) -> tuple[Hashable, ...] | None:
        return self._fitted if type(self._fitted) is tuple else None

    def _needs_its_columns(self) -> bool:
        """Whether the kernel tells columns apart by position, and so can't read a table with other names."""
        settings = self.get_params(deep=False).values()
        is_positional = any(callable(each) or np.iterable(each) for each in settings)
        return self._reads == "vectors" and is_positional and not self._traits(None).is_radial
