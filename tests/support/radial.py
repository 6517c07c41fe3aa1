"""The routes that a `Radial` kernel can take."""

import numpy as np

from kcore._graph.codes import Op
from kcore._kernel.calls import Call


def opaque(function):
    """The same function, in a form that can't be traced."""
    return lambda r: function(np.asarray(r))


def route_of(k, X, Y=None, **options):
    """Whether the values come from a "call" of the function, a "table" or a "trace"."""
    graph = Call.of(k, X, Y).plan(**options).graph
    if any(node.kind == "block" for node in graph.nodes):
        return "call"
    return "table" if any(getattr(node, "op", None) is Op.PIECEWISE for node in graph.nodes) else "trace"
