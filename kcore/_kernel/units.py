"""What each learned parameter measures, and what each part of a kernel sees of the data."""

from typing import Any, NamedTuple

import numpy as np

from kcore._graph.encodings import SAMPLE
from kcore._graph.graph import Graph
from kcore._kernel import sides
from kcore._kernel.definition import Definition
from kcore._kernel.inputs import Compilation, Inputs, inputs_on
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair, Side


class LearnedParameter(NamedTuple):
    """A parameter that has entries in theta."""

    part: Any
    name: str
    #: Its positions in theta, and the positions of those numbers among its own.
    indices: np.ndarray
    free: np.ndarray
    #: Its unit is that of the rows to this power. It is None if that is unknown.
    length_power: float | None
    default: Any
    has_default_bounds: bool
    #: The largest value that the parameter accepts.
    limit: float


def learned_parameters(kernel: Definition) -> list[LearnedParameter]:
    found, start = [], 0
    for _, part in kernel._walk():
        for name, free in part._own_theta():
            parameter, indices = part._all_parameters()[name], np.arange(start, start := start + len(free))
            power = parameter.length_power(part) if callable(parameter.length_power) else parameter.length_power
            default, limit, has_default_bounds = parameter.default, parameter.highest, name not in (part._bounds or {})
            found.append(LearnedParameter(part, name, indices, free, power, default, has_default_bounds, limit))
    return found


class PartInputs:
    """The input of each part of a kernel, after `on`, `on_sphere` and the like."""

    def __init__(self, kernel: Definition, sample: Sample) -> None:
        self._side = Side(sample)
        parts = [part for _, part in kernel._walk()]
        if all(part._column_order is None and (part._passes_inputs_on or not part._parts()) for part in parts):
            self._inputs = dict.fromkeys(map(id, parts), SAMPLE)
        else:
            inputs = inputs_on(self._side)
            inputs.node(kernel)
            self._inputs = inputs.compilation.parts
        #: The parts that read rows themselves.
        self.readers = [part for part in parts if part._reads != "nothing" and self.has(part)]

    def of_distances(self) -> list[Sample]:
        """The inputs of the stationary parts that compare vectors themselves."""
        leaves: list[Any] = [part for part in self.readers if part._reads == "vectors" and not part._parts()]
        return [self.sample(part) for part in leaves if part.is_stationary()]

    def has(self, part: Any) -> bool:
        """The parts of a `Convolution`, for example, never see X's own rows."""
        return id(part) in self._inputs

    def sample(self, part: Any) -> Sample:
        return self._side.get(self._inputs[id(part)])

    def points(self, part: Any) -> Any:
        return (self.sample(part).shifted_points() if part.is_stationary() else self.sample(part).floats()).values

    def scale_points(self, part: Any) -> Any:
        """The points whose distances set the part's length scales, or None if it has none."""
        if not self.has(part):
            return None
        sample = self.sample(part)
        own = part._scale_points(sample)
        return self.points(part) if own is None and sample.width and sample.holds_numbers() else own

    def mean_diagonal(self, part: Any) -> float:
        """The mean of |k(x, x)| under the part's current parameters."""
        if (traits := part._traits(None)).is_stationary and np.isfinite(traits.values.peak):
            return traits.values.peak
        pair, rows = Pair.along(self._side), self._inputs[id(part)]
        node = Inputs(Compilation(pair, stays_single=False), True, rows, rows).node(part)
        return float(np.abs(sides.diagonal(sides.plan_on(pair, Graph([node])))).mean())
