"""A leaf whose term is a graph of its own, which the core interprets."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kcore._core.codes import Fold, Op, Source
from kcore._graph import ops, precision
from kcore._graph.bytecode import Bytecode, Weight, assemble, cell
from kcore._graph.coefficients import Coefficient
from kcore._graph.nodes import Leaf, Node, Operation, running_order
from kcore._graph.terms import INTERPRETED
from kcore._graph.vectors import Vectors
from kcore._lazy import lazy


class Interpreted(Leaf):
    """A leaf that reduces each feature's term, `share`, over the features. It need not be symmetric in x and y.

    The points hold one or more channels side by side, each with a column for every feature. The share is made of
    operations on their cells, on weights, and on the `inputs`, which have one value for each pair.
    """

    def __init__(
        self, vectors: Vectors, n_features: int, share: Node, fold: Fold = Fold.SUM, inputs: Sequence[Node] = ()
    ) -> None:
        super().__init__(INTERPRETED, vectors, None, None, 0.0)
        self.n_features, self.share, self.fold, self.inputs = n_features, share, fold, tuple(inputs)
        self.key = (object(),)
        self.parts = running_order([share])
        self.precision = max(precision.DOUBLE, *(node.precision for node in self.parts))
        self.is_singular = any(node.is_singular for node in self.parts)

    @staticmethod
    def of(leaf: Leaf) -> "Interpreted":
        """The interpreted form of a leaf of the table, from its term's formula. Its weights don't depend on theta."""
        assert leaf.term.formula is not None
        d, fold = leaf.vectors.n_features, Fold.PRODUCT if leaf.term.reduction == "product" else Fold.SUM
        weights = ops.constant(1) if leaf.numbers is None else Weight(Coefficient(leaf.numbers[:d]))
        share = leaf.term.formula(ops, cell(Source.X_ROW, 0), cell(Source.Y_ROW, 0), weights, leaf.parameter)
        return Interpreted(leaf.vectors, d, share, fold).at_least(leaf.precision)

    @lazy
    def bytecode(self) -> Bytecode:
        return assemble(self.share, self.n_features, self.fold)

    @lazy
    def takes_nan(self) -> bool:
        """False if a step takes a minimum or maximum with the points: for speed, the core assumes they aren't NaN."""
        kinds = (step.kind for step in self.bytecode.steps)
        return not any(name in ("MINIMUM", "MAXIMUM") and t.endswith("_ROW") for name, _, t in kinds)

    def with_share(self, share: Node, fold: Fold = Fold.SUM, more_inputs: Sequence[Node] = ()) -> "Interpreted":
        leaf = Interpreted(self.vectors, self.n_features, share, fold, (*self.inputs, *more_inputs))
        return leaf.at_least(self.precision)

    @property
    def next_input(self) -> Node:
        """The cell for the first of `more_inputs`."""
        return cell(Source.INPUT, len(self.inputs))

    def on_feature(self, index: int) -> Leaf:
        """One feature's share. It can be run, but not differentiated."""
        vectors = self.vectors.columns(range(index, self.vectors.n_features, self.n_features))
        code = self.bytecode._replace(weights=self.bytecode.weights[:, index : index + 1], n_features=1)
        return self.but(vectors=vectors, reads=(vectors.x, vectors.y), key=(object(),), bytecode=code)

    def mirrored(self) -> "Interpreted":
        """The leaf with x and y swapped, for a transposed plan."""
        return self.but(bytecode=self.bytecode._replace(steps=[step.mirrored() for step in self.bytecode.steps]))


def without_constants(share: Node) -> tuple[Any, Node]:
    """Split a share into a constant factor, which is a number or one per feature, and the rest."""
    found: dict[Node, tuple[Any, Node | None]] = {}
    for node in running_order([share]):
        found[node] = np.longdouble(1), node
        if isinstance(node, Weight):
            found[node] = node.amount.value * np.longdouble(1), None
        elif isinstance(node, Operation) and node.op is Op.AFFINE and not node.b.value:
            found[node] = node.a.value * found[node.inputs[0]][0], found[node.inputs[0]][1]
        elif isinstance(node, Operation) and node.op is Op.MULTIPLY:
            (a, s), (b, t) = map(found.__getitem__, node.inputs)
            found[node] = a * b, node.but(inputs=(s, t)) if s and t else s or t
    scale, rest = found[share]
    return scale, rest or ops.constant(1)
