"""Assembles a term's graph into steps for the core's interpreter.

The interpreter holds one value in the processor's registers. It reads any other operand from one of the places that
`Source` lists, and saves intermediate values in numbered slots.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kcore._graph import ops
from kcore._graph.codes import Fold, Op, Source
from kcore._graph.coefficients import Coefficient
from kcore._graph.nodes import Node, Operation, running_order

_OF_TWO = {Op.ADD, Op.MULTIPLY, Op.MINIMUM, Op.MAXIMUM, Op.SAME, Op.DIVIDE, Op.LESS, Op.KEEP}
_OF_ONE = {Op.AFFINE, Op.ABS, Op.SQRT, Op.ROOT, Op.DECAY}
_MIRRORED = {"X_ROW": "Y_ROW", "Y_ROW": "X_ROW"}
#: The core has these steps for one order of their operands only.
_COMMUTING = {"ADD", "MULTIPLY", "MINIMUM", "MAXIMUM", "SAME", "DISTANCE", "SQUARED_DIFFERENCE"}
#: The core fuses these operations with a preceding x - y into one step.
_AFTER_DIFFERENCE = {Op.ABS: "DISTANCE", Op.MULTIPLY: "SQUARED_DIFFERENCE"}


@dataclass(eq=False, repr=False)
class Cell(Node):
    """Inside a term: one feature of a channel of either side's points, or the value of one of the leaf's inputs."""

    kind = "cell"
    source: Source
    index: int


cell = cache(Cell)


@dataclass(eq=False, repr=False)
class Weight(Node):
    """Inside a term: a number for each feature."""

    kind = "cell"
    coefficient: Coefficient

    def coefficients(self) -> list[Coefficient]:
        return [self.coefficient]


class Step(NamedTuple):
    #: Its name and where its two operands are, as in _core/loops/steps.pxi.tp.
    kind: tuple[str, str, str]
    #: Each operand's position within its place.
    s: int = 0
    t: int = 0
    operation: Operation | None = None

    def in_order(self) -> "Step":
        name, s, t = self.kind
        is_reversed = t == "HELD" != s or (s, t) == ("Y_ROW", "X_ROW")
        return Step((name, t, s), self.t, self.s) if is_reversed and name in _COMMUTING else self

    def mirrored(self) -> "Step":
        name, s, t = self.kind
        return self._replace(kind=(name, _MIRRORED.get(s, s), _MIRRORED.get(t, t))).in_order()


class Bytecode(NamedTuple):
    steps: list[Step]
    weights: list[Coefficient]
    n_slots: int
    n_features: int
    fold: Fold

    @property
    def cost(self) -> float:
        """Rough nanoseconds per pair and feature, like `Term.cost`."""
        return sum(0.8 if step.kind[0] in ("CALL", "DECAY") else 0.1 for step in self.steps)

    @property
    def takes_nan(self) -> bool:
        """False if a step takes a minimum or maximum with the points: for speed, the core assumes they aren't NaN."""
        return not any(name in ("MINIMUM", "MAXIMUM") and t.endswith("_ROW") for (name, _, t), *_ in self.steps)

    def table(self, value_of: Callable[[Coefficient], Any]) -> np.ndarray:
        """One row for each weight, with a number for each feature."""
        table = np.empty((len(self.weights), self.n_features))
        for row, weight in zip(table, self.weights, strict=True):
            row[:] = value_of(weight)
        return table


def assemble(summand: Node, n_features: int, fold: Fold) -> Bytecode:
    """The steps that compute `summand`.

    A node gives the same bits in every term that uses it, which the derivative of a maximum relies on.
    """
    simple: dict[Node, Node] = {}
    for node in running_order([summand]):
        simple[node] = _simplified(node, tuple(simple[source] for source in node.inputs))
    assembler = _Assembler(simple[summand])
    return Bytecode(assembler.steps, assembler.weights, assembler.n_slots, n_features, fold)


def _simplified(node: Node, inputs: tuple[Node, ...]) -> Node:
    """The same values, with only sums, differences and products in place of weighted sums and whole powers."""
    if not isinstance(node, Operation):
        return node
    if node.op is Op.CONSTANT:
        return Weight(node.a)
    if node.op is Op.AFFINE:
        return _scaled(inputs[0], node.a, node.b)
    if node.op is Op.ADD:
        (s, a), (t, b) = sorted(zip(inputs, (node.a, node.b), strict=True), key=lambda term: term[1].value < 0)
        return ops.apply(Op.ADD, (_scaled(s, a), _scaled(t, abs(b))), 1, -1 if b.value < 0 else 1)
    if node.op is Op.WHOLE_POWER and node.constants is not None:
        power = base = _scaled(inputs[0], node.a, node.b)
        for bit in f"{int(node.constants.value[0]):b}"[1:]:
            power = ops.apply(Op.MULTIPLY, (power, power))
            power = ops.apply(Op.MULTIPLY, (power, base)) if bit == "1" else power
        return power
    return node.with_inputs(inputs)


def _scaled(s: Node, scale: Coefficient, shift: ops.Factor = 0.0) -> Node:
    return s if scale.is_always(1) and Coefficient.of(shift).is_always(0) else ops.apply(Op.AFFINE, (s,), scale, shift)


class _Assembler:
    def __init__(self, summand: Node) -> None:
        self.steps: list[Step] = []
        self.weights: list[Coefficient] = []
        self.n_slots = 0
        self._free: list[tuple[Source, int]] = []
        self._homes: dict[Node, tuple[Source, int]] = {}
        self._held: Node | None = None
        order = running_order([summand])
        self._uses = Counter(source for node in order for source in node.inputs)
        for node in order:
            if isinstance(node, Operation):
                self._compute(node)
            elif isinstance(node, Cell):
                self._homes[node] = node.source, node.index
            elif isinstance(node, Weight):
                self._homes[node] = Source.WEIGHT, len(self.weights)
                self.weights.append(node.coefficient)
        self._hold(summand)

    def _compute(self, node: Operation) -> None:
        s, t = node.inputs[0], node.inputs[-1]
        is_square = node.op is Op.MULTIPLY and s is t
        is_binary = len(node.inputs) == 2 and not is_square
        if is_binary and (s is t or node.op not in _OF_TWO):
            self._put_in_slot(t)
        for source in node.inputs if is_binary else ():
            if isinstance(source, Cell) and source.source is Source.INPUT:  # only a LOAD step can read an input
                self._put_in_slot(source)
        self._uses.subtract(node.inputs)
        self._spare_held()
        if is_binary and node.op in _OF_TWO:
            self._combine(node, s, t)
        elif is_square or node.op in _OF_ONE:
            self._transform(node, s)
        else:
            self._hold(s)
            self._free.append(slot := self._new_slot())
            self.steps.append(Step(("CALL", "SLOT", "SLOT"), slot[1], (self._homes[t] if is_binary else slot)[1], node))
        self._held = node
        for source in dict.fromkeys(node.inputs):
            if not self._uses[source] and self._is_in_slot(source):
                self._free.append(self._homes.pop(source))

    def _transform(self, node: Operation, s: Node) -> None:
        self._hold(s)
        name, s_place, t_place = self.steps[-1].kind
        if name == "SUBTRACT" and _MIRRORED.get(s_place) == t_place and node.op in _AFTER_DIFFERENCE:
            self.steps[-1] = self.steps[-1]._replace(kind=(_AFTER_DIFFERENCE[node.op], s_place, t_place)).in_order()
        else:
            self.steps.append(Step((node.op.name, "HELD", "HELD"), operation=node))

    def _combine(self, node: Operation, s: Node, t: Node) -> None:
        if self._held not in (s, t) and _MIRRORED.get(self._place(s)[0]) != self._place(t)[0]:
            self._hold(s)
        first = ("HELD", 0) if self._held is s else self._place(s)
        second = ("HELD", 0) if self._held is t is not s else self._place(t)
        name = "SUBTRACT" if node.op is Op.ADD and node.b.value < 0 else node.op.name
        self.steps.append(Step((name, first[0], second[0]), first[1], second[1]).in_order())

    def _hold(self, node: Node) -> None:
        """Bring a value into the registers."""
        if self._held is not node:
            self._spare_held()
            place, position = self._place(node)
            self.steps.append(Step(("LOAD", place, "HELD"), position))
            self._held = node

    def _spare_held(self) -> None:
        """Save what the registers hold, if a later step needs it."""
        if self._held is not None and self._uses[self._held] and self._held not in self._homes:
            self._put_in_slot(self._held)

    def _put_in_slot(self, node: Node) -> None:
        if not self._is_in_slot(node):
            self._hold(node)
            self._homes[node] = self._new_slot()
            self.steps.append(Step(("STORE", "SLOT", "SLOT"), self._homes[node][1]))

    def _is_in_slot(self, node: Node) -> bool:
        return node in self._homes and self._homes[node][0] is Source.SLOT

    def _new_slot(self) -> tuple[Source, int]:
        if self._free:
            return self._free.pop()
        self.n_slots += 1
        return Source.SLOT, self.n_slots - 1

    def _place(self, node: Node) -> tuple[str, int]:
        source, position = self._homes[node]
        return source.name, position
