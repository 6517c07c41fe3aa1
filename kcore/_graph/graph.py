"""A graph: its nodes in running order."""

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from kcore._graph.encodings import Dependent, Encoding
from kcore._graph.interpreted import Interpreted
from kcore._graph.nodes import Leaf, Node, running_order
from kcore._graph.pending import Pending
from kcore._graph.sweep import derivatives
from kcore._lazy import lazy

if TYPE_CHECKING:
    from kcore._prepare.side import Pair

T = TypeVar("T")


class Graph(Dependent):
    """A graph holds no data, so any number of calls and threads can share it."""

    def __init__(self, outputs: Sequence[Node]) -> None:
        self.outputs, self.nodes = list(outputs), running_order(outputs)
        self.pending = [node for node in self.nodes if isinstance(node, Pending)]
        self.undefined = next((node.undefined for node in reversed(self.nodes) if node.undefined), "")
        self.precision = max(node.precision for node in self.nodes)
        self._derived: dict[Hashable, Any] = {}
        #: What the core runs: nodes, with the positions of their inputs. Equal leaves are one step.
        self.steps: list[tuple[Any, tuple[int, ...]]] = []
        self._positions: dict[Hashable, int] = {}
        for node in self.nodes:
            if node.kind == "alias":
                self._positions[node] = self.position(node.inputs[0]) if node.inputs else -1
            elif isinstance(node, Leaf) and (known := self.position(node)) >= 0:
                self.steps[known] = self.steps[known][0].serving(node), self.steps[known][1]
            else:
                self._positions[node.key if isinstance(node, Leaf) else node] = len(self.steps)
                self.steps.append((node, tuple(map(self.position, node.inputs))))
        #: The leaves and blocks among the steps, by position.
        self.sources = {index: node for index, (node, _) in enumerate(self.steps) if node.kind != "operation"}

    def position(self, node: Node) -> int:
        """The position of the step that computes the node's values, or -1."""
        return self._positions.get(node.key if isinstance(node, Leaf) else node, -1)

    @lazy
    def mirrored_steps(self) -> list[tuple[Any, tuple[int, ...]]]:
        """The steps for a transposed plan, in whose interpreted terms x and y are swapped."""
        return [(node.mirrored() if isinstance(node, Interpreted) else node, at) for node, at in self.steps]

    @lazy
    def recipes(self) -> dict[int, list[Encoding]]:
        """The recipes of the coefficients that depend on a variable, by the position of their step."""
        found = ([each.recipe for each in node.coefficients() if each.is_variable] for node, _ in self.steps)
        return {index: own for index, own in enumerate(found) if own}

    @lazy
    def variable_sources(self) -> list[int]:
        return [index for index, node in self.sources.items() if node.reads_variables]

    @property
    def is_variable(self) -> bool:  # type: ignore[override]
        return bool(self.recipes or self.variable_sources)

    def derived(self, make: Callable[..., T], *arguments: Hashable) -> T:
        """`make(graph, *arguments)`, such as the graph of a gradient. It is made once."""
        key = make, *arguments
        if key not in self._derived:
            self._derived[key] = make(self, *arguments)
        return self._derived[key]

    def with_gradient(self, indices: range) -> "Graph":
        """A graph of this one's only output, followed by its derivative in each of these entries of theta."""
        return self.derived(_with_gradient, indices)

    def resolved(self, pair: "Pair") -> "Graph":
        """The graph with its pending nodes resolved on these sides. It is the same graph if all keep their values."""

        def replacement(node: Node) -> Node | None:
            chosen = node.resolve(pair.base) if isinstance(node, Pending) else None
            return chosen.at_least(node.precision) if chosen and chosen.precision < node.precision else chosen

        return self.rewritten(replacement) if self.pending else self

    def rewritten(self, replacement: Callable[[Node], Node | None]) -> "Graph":
        """The graph with each node replaced by `replacement(node)`, unless that is None. Inputs are rewritten first."""
        new: dict[Node, Node] = {}
        for node in self.nodes:
            current = node
            if new and any(source in new for source in node.inputs):
                current = node.with_inputs(tuple(new.get(source, source) for source in node.inputs))
            if (current := replacement(current) or current) is not node:
                new[node] = current
        return Graph([new.get(node, node) for node in self.outputs]) if new else self


def _with_gradient(graph: Graph, indices: range) -> Graph:
    return Graph([*graph.outputs, *derivatives(graph.outputs[0], indices)])
