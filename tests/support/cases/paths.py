"""Path kernels, against walks that are listed or summed one length at a time."""

import kcore as kc
from tests.support import formulas
from tests.support.case import Case
from tests.support.platforms import widened

DIAMOND = {("s", "a"): "RBF", ("a", "f"): "Canberra", ("s", "b"): "Truncated", ("b", "f"): "RBF", ("a", "b"): "RBF"}
LOOP = {("s", "a"): "RBF", ("a", "s"): "Canberra", ("a", "f"): "RBF", ("f", "s"): "Truncated"}
GATED = {("s", "a"): "Triangular", ("a", "f"): "RBF", ("s", "f"): "TruncatedProduct"}


def walk_sum(matrices, start, finish, damping, longest):
    """The sum over the walks of up to `longest` edges."""
    ends, total = {start: 1}, int(start == finish)
    for _ in range(longest):
        following = {}
        for (u, v), matrix in matrices.items():
            if u in ends:
                following[v] = following.get(v, 0) + ends[u] * damping * matrix
        ends = following
        total = total + ends.get(finish, 0)
    return total


def case(name, edges, damping):
    def reference(X, Y):
        grams = {kind: formulas.gram(formulas.BY_CLASS[kind], X, Y) for kind in set(edges.values())}
        return walk_sum({edge: grams[kind] for edge, kind in edges.items()}, "s", "f", widened(damping), 70)

    def kernel(d):
        return kc.Paths({edge: getattr(kc, kind)() for edge, kind in edges.items()}, "s", "f", damping=damping)

    return Case(name, kernel, reference)


CASES = [case("Paths", DIAMOND, 0.6), case("Paths-cycles", LOOP, 0.4), case("Paths-compact", GATED, 0.6)]
