"""A term's graph as steps for the core, which keeps one value in its registers and the others in places."""

from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np

from kcore._core.codes import Fold, Op, Source
from kcore._graph.amounts import Amount
from kcore._graph.nodes import Node, Operation, running_order

_FORMS = {Source.X_ROW: "ROW", Source.WEIGHT: "WEIGHTS"}  # the others are blocks
_COMMUTING = {Op.ADD, Op.MULTIPLY, Op.MINIMUM, Op.MAXIMUM, Op.SAME}
_OF_TWO = _COMMUTING | {Op.DIVIDE, Op.LESS, Op.KEEP}
_OF_ONE = {Op.AFFINE, Op.ABS, Op.SQRT, Op.ROOT}
_MIRRORED = {Source.X_ROW: Source.Y_ROW, Source.Y_ROW: Source.X_ROW}


class Cell(Node):
    """Inside a term: one feature of a channel of either side's points, or the value of one of the leaf's inputs."""

    kind = "cell"

    def __init__(self, source: Source, index: int) -> None:
        self.source, self.index = source, index


cell = cache(Cell)


class Weight(Node):
    """Inside a term: a number for each feature."""

    kind = "cell"

    def __init__(self, amount: Amount) -> None:
        self.amount = amount


class Step(NamedTuple):
    #: Its name and the forms of its two operands, as in _core/loops/steps.pxi.tp.
    kind: tuple[str, str, str]
    place: int
    other: int
    operation: Operation | None = None


class Bytecode(NamedTuple):
    steps: list[Step]
    places: list[tuple[Source, int]]
    #: A row for each WEIGHT among the places.
    weights: np.ndarray
    n_slots: int
    n_features: int
    fold: Fold

    @property
    def cost(self) -> float:
        """As in the table of terms."""
        return sum(0.8 if step.kind[0] == "CALL" else 0.1 for step in self.steps)


def assemble(share: Node, n_features: int, fold: Fold, is_mirrored: bool = False) -> Bytecode:
    """If it `is_mirrored`, x and y change places. A node has the same bits in any term that it is part of."""
    simple: dict[Node, Node] = {}
    for node in running_order([share]):
        simple[node] = _simplified(node, tuple(simple[source] for source in node.inputs))
    assembler = _Assembler(simple[share], is_mirrored)
    weights = np.empty((len(assembler.weights), n_features))
    for row, value in zip(weights, assembler.weights, strict=True):
        row[:] = value
    return Bytecode(assembler.steps, list(assembler.places), weights, assembler.n_slots, n_features, fold)


def _simplified(node: Node, inputs: tuple[Node, ...]) -> Node:
    """The same values, with only sums, differences and products in place of weighted sums and whole powers."""
    if not isinstance(node, Operation):
        return node
    if node.op is Op.CONSTANT:
        return Weight(node.a)
    if node.op is Op.AFFINE:
        return _scaled(inputs[0], node.a.value, node.b.value)
    if node.op is Op.ADD:
        (s, a), (t, b) = sorted(zip(inputs, (node.a.value, node.b.value), strict=True), key=lambda term: term[1] < 0)
        return Operation(Op.ADD, (_scaled(s, a), _scaled(t, abs(b))), 1, -1 if b < 0 else 1)
    if node.op is Op.WHOLE_POWER and node.constants is not None:
        power = base = _scaled(inputs[0], node.a.value, node.b.value)
        for bit in f"{int(node.constants.value[0]):b}"[1:]:
            power = Operation(Op.MULTIPLY, (power, power))
            power = Operation(Op.MULTIPLY, (power, base)) if bit == "1" else power
        return power
    return node.but(inputs=inputs)


def _scaled(s: Node, scale: float, shift: float = 0.0) -> Node:
    return s if (scale, shift) == (1, 0) else Operation(Op.AFFINE, (s,), scale, shift)


class _Assembler:
    def __init__(self, share: Node, is_mirrored: bool) -> None:
        self.steps: list[Step] = []
        self.places: dict[tuple[Source, int], int] = {}
        self.weights: list[np.ndarray | float] = []
        self.n_slots = 0
        self._free: list[tuple[Source, int]] = []
        self._homes: dict[Node, tuple[Source, int]] = {}
        self._held: Node | None = None
        order = running_order([share])
        self._uses = Counter(source for node in order for source in node.inputs)
        for node in order:
            if isinstance(node, Operation):
                self._compute(node)
            elif isinstance(node, Cell):
                self._homes[node] = _MIRRORED.get(node.source, node.source) if is_mirrored else node.source, node.index
            elif isinstance(node, Weight):
                self._homes[node] = Source.WEIGHT, len(self.weights)
                self.weights.append(node.amount.value)
        self._hold(share)

    def _compute(self, node: Operation) -> None:
        s, t = node.inputs[0], node.inputs[-1]
        is_square = node.op is Op.MULTIPLY and s is t
        if len(node.inputs) == 2 and not is_square and (s is t or node.op not in _OF_TWO):
            self._hold(t)  # such a step reads t from a slot
            self._store(t)
        self._uses.subtract(node.inputs)
        self._spare_held()
        if node.op in _OF_TWO and not is_square:
            self._combine(node, s, t)
        else:
            self._hold(s)
            if is_square or node.op in _OF_ONE:
                self.steps.append(Step((node.op.name, "HELD", "HELD"), 0, 0, node))
            else:
                self._free.append(slot := self._new_slot())
                other = self._place(self._homes[t] if len(node.inputs) == 2 else slot)
                self.steps.append(Step(("CALL", "BLOCK", "BLOCK"), self._place(slot), other, node))
        self._held = node
        for source in dict.fromkeys(node.inputs):
            if not self._uses[source] and self._homes.get(source, (None,))[0] is Source.SLOT:
                self._free.append(self._homes.pop(source))

    def _combine(self, node: Operation, s: Node, t: Node) -> None:
        if self._held not in (s, t) and {self._form(s), self._form(t)} != {"ROW", "BLOCK"}:
            self._hold(s)
        forms = ["HELD" if self._held is s else self._form(s), "HELD" if self._held is t is not s else self._form(t)]
        places = [0 if form == "HELD" else self._place(self._homes[x]) for form, x in zip(forms, (s, t), strict=True)]
        name = "SUBTRACT" if node.op is Op.ADD and node.b.value < 0 else node.op.name
        if name != "SUBTRACT" and node.op in _COMMUTING and (forms[1] == "HELD" or forms == ["BLOCK", "ROW"]):
            forms, places = forms[::-1], places[::-1]
        self.steps.append(Step((name, forms[0], forms[1]), places[0], places[1]))

    def _hold(self, node: Node) -> None:
        """Bring a value into the registers."""
        if self._held is not node:
            self._spare_held()
            place = self._place(self._homes[node])
            self.steps.append(Step(("LOAD", self._form(node), self._form(node)), place, place))
            self._held = node

    def _spare_held(self) -> None:
        if self._held is not None and self._uses[self._held]:
            self._store(self._held)

    def _store(self, node: Node) -> None:
        """Give the held value a home in a slot."""
        if self._homes.get(node, (None,))[0] is not Source.SLOT:
            self._homes[node] = self._new_slot()
            self.steps.append(Step(("STORE", "BLOCK", "BLOCK"), self._place(self._homes[node]), 0))

    def _new_slot(self) -> tuple[Source, int]:
        if self._free:
            return self._free.pop()
        self.n_slots += 1
        return Source.SLOT, self.n_slots - 1

    def _form(self, node: Node) -> str:
        return _FORMS.get(self._homes[node][0], "BLOCK")

    def _place(self, home: tuple[Source, int]) -> int:
        return self.places.setdefault(home, len(self.places))
