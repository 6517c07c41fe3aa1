"""The routes that a `Radial` kernel can take."""

import numpy as np

from tests.support.plans import steps_of


def opaque(function):
    """The same function, in a form that can't be traced."""
    return lambda r: function(np.asarray(r))


def route_of(k, X, Y=None, **options):
    """Whether the values come from a "call" of the function, a "table" or a "trace"."""
    nodes = [node for node, _ in steps_of(k, X, Y, **options)]
    if any(node.kind == "block" for node in nodes):
        return "call"
    return "table" if any(node.kind == "operation" and node.op.name == "PIECEWISE" for node in nodes) else "trace"
