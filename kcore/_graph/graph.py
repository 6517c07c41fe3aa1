"""A graph: its nodes in running order, and the core's programs for them."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from kcore._core.native import Program
from kcore._graph import precision
from kcore._graph.interpreted import Interpreted
from kcore._graph.nodes import Decision, Leaf, Node, running_order
from kcore._graph.sweep import derivatives
from kcore._threads import get_num_threads


class Graph:
    """A graph holds no data, so any number of calls and threads can share it."""

    def __init__(self, outputs: Sequence[Node]) -> None:
        self.outputs, self.nodes = list(outputs), running_order(outputs)
        self.has_decisions = any(isinstance(node, Decision) for node in self.nodes)
        self.interprets = any(isinstance(node, Interpreted) for node in self.nodes)
        self.undefined = next((node.undefined for node in reversed(self.nodes) if node.undefined), "")
        self.precision = max(node.precision for node in self.nodes)
        self._programs: dict[tuple[int, bool], Program] = {}
        self._gradients: dict[range, Graph] = {}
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

    def program(self, level: int, is_mirrored: bool = False) -> Program:
        """The program at a precision level. `is_mirrored` swaps X and Y, which affects only interpreted terms."""
        key = level, is_mirrored and self.interprets
        if key not in self._programs:
            steps, outputs = self.steps, list(map(self.position, self.outputs))
            if key[1]:
                steps = [(node.mirrored() if isinstance(node, Interpreted) else node, at) for node, at in steps]
            self._programs[key] = Program(steps, outputs, precision.DTYPES[level], get_num_threads)
        return self._programs[key]

    def with_gradient(self, slots: range) -> "Graph":
        """A graph of this one's only output, followed by its derivative in each of these entries of theta."""
        if slots not in self._gradients:
            self._gradients[slots] = Graph([*self.outputs, *derivatives(self.outputs[0], slots)])
        return self._gradients[slots]

    def rewritten(self, replacement: Callable[[Node], Node | None]) -> "Graph":
        """The graph with each node replaced by `replacement(node)`, unless that is None. Inputs are rewritten first."""
        new: dict[Node, Node] = {}
        for node in self.nodes:
            current = node
            if new and any(source in new for source in node.inputs):
                current = node.but(inputs=tuple(new.get(source, source) for source in node.inputs))
            if (current := replacement(current) or current) is not node:
                new[node] = current
        return Graph([new.get(node, node) for node in self.outputs]) if new else self
