"""A leaf whose term is a graph of its own, which the core interprets."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from kcore._graph import ops, precision
from kcore._graph.bytecode import Bytecode, Weight, assemble, cell
from kcore._graph.codes import Fold, Op, Source
from kcore._graph.coefficients import Coefficient
from kcore._graph.nodes import Leaf, Node, Operation, running_order
from kcore._graph.terms import INTERPRETED
from kcore._graph.vectors import Vectors


@dataclass(eq=False, repr=False, kw_only=True)
class Interpreted(Leaf):
    """A leaf that reduces each feature's `summand` over the features. It need not be symmetric in x and y.

    The points hold one or more channels side by side, each with a column for every feature. The summand is made of
    operations on their cells, on weights, and on the `inputs`, which have one value for each pair.
    """

    summand: Node
    bytecode: Bytecode = field()
    inputs: tuple[Node, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.key, self.n_features, self.fold = id(self.bytecode), self.bytecode.n_features, self.bytecode.fold

    @staticmethod
    def of(
        vectors: Vectors, n_features: int, summand: Node, fold: Fold = Fold.SUM, inputs: Sequence[Node] = ()
    ) -> "Interpreted":
        parts, code = running_order([summand]), assemble(summand, n_features, fold)
        return Interpreted(
            INTERPRETED,
            vectors,
            summand=summand,
            bytecode=code,
            inputs=tuple(inputs),
            takes_nan=code.takes_nan,
            precision=max(precision.DOUBLE, *(node.precision for node in parts)),
            is_singular=any(node.is_singular for node in parts),
        )

    @staticmethod
    def like(leaf: Leaf) -> "Interpreted":
        """The interpreted form of a leaf of the table, from its term's formula. It has no derivative in theta."""
        assert leaf.term.formula is not None
        d, fold = leaf.vectors.n_features, Fold.PRODUCT if leaf.term.reduction == "product" else Fold.SUM
        weights = ops.constant(1) if leaf.weights is None else Weight(leaf.weights.detached)
        summand = leaf.term.formula(ops, cell(Source.X_ROW, 0), cell(Source.Y_ROW, 0), weights, leaf.parameter)
        return Interpreted.of(leaf.vectors, d, summand, fold).at_least(leaf.precision)

    def with_inputs(self, inputs: tuple[Node, ...]) -> "Interpreted":
        return replace(self, inputs=inputs)

    def coefficients(self) -> list[Coefficient]:
        return [each for node in running_order([self.summand]) for each in node.coefficients()]

    def with_summand(self, summand: Node, fold: Fold = Fold.SUM, more_inputs: Sequence[Node] = ()) -> "Interpreted":
        leaf = Interpreted.of(self.vectors, self.n_features, summand, fold, (*self.inputs, *more_inputs))
        return leaf.at_least(self.precision)

    @property
    def next_input(self) -> Node:
        """The cell for the first of `more_inputs`."""
        return cell(Source.INPUT, len(self.inputs))

    def on_feature(self, index: int) -> Leaf:
        """One feature's summand. It can be run, but not differentiated."""
        vectors = self.vectors.columns(range(index, self.vectors.n_features, self.n_features))
        code = self.bytecode._replace(weights=[each[index] for each in self.bytecode.weights], n_features=1)
        return replace(self, vectors=vectors, bytecode=code)

    def mirrored(self) -> "Interpreted":
        """The leaf with x and y swapped, for a transposed plan."""
        return replace(self, bytecode=self.bytecode._replace(steps=[step.mirrored() for step in self.bytecode.steps]))


def without_constants(summand: Node) -> tuple[list[Coefficient], Node]:
    """Split a summand into constant factors, each a number or one per feature, and the rest."""
    found: dict[Node, tuple[list[Coefficient], Node | None]] = {}
    for node in running_order([summand]):
        found[node] = [], node
        if isinstance(node, Weight):
            found[node] = [node.coefficient], None
        elif isinstance(node, Operation) and node.op is Op.AFFINE and not node.b.value:
            factors, rest = found[node.inputs[0]]
            found[node] = [*factors, node.a], rest
        elif isinstance(node, Operation) and node.op is Op.MULTIPLY:
            (a, s), (b, t) = map(found.__getitem__, node.inputs)
            found[node] = a + b, node.with_inputs((s, t)) if s and t else s or t
    factors, rest = found[summand]
    return factors, rest or ops.constant(1)
