"""Prove from an expression's form that it doesn't change when x and y are exchanged."""

from collections import defaultdict
from collections.abc import Hashable
from functools import cache

from kcore.kernels.formula.expression import Expression
from kcore.kernels.formula.functions import EXPANSIONS
from kcore.kernels.formula.tracing import expanded

_EVEN, _ODD, _COMMUTING = {"abs", "cos"}, {"sin", "tanh", "sum"}, {"minimum", "maximum", "same"}

#: A numeric coefficient, and the id of a shape, which is the rest of the expression in canonical form.
Form = tuple[float, int]


def is_symmetric(expression: Expression) -> bool:
    """False means only that no proof was found."""
    forms = _Forms()
    return forms.of(expression) == forms.of(expression.mirrored)


class _Forms:
    """Gives two expressions the same form if they differ only in the order, grouping and signs of their parts."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        #: For the shapes that are sums or products: their terms with coefficients, or factors with powers.
        self._parts: dict[tuple[str, int], dict[int, float]] = {}
        self._one = self._joined("multiply", {})
        self.of = cache(self._of)

    def _shape(self, *key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _joined(self, name: str, parts: dict[int, float]) -> int:
        if list(parts.values()) == [1]:
            return next(iter(parts))
        shape = self._shape(name, frozenset(parts.items()))
        self._parts[name, shape] = parts
        return shape

    def _gathered(self, name: str, weighted: list[tuple[int, float]]) -> dict[int, float]:
        totals: dict[int, float] = defaultdict(float)
        for shape, weight in weighted:
            for part, own in self._parts.get((name, shape), {shape: 1}).items():
                totals[part] += weight * own
        return totals

    def _of(self, expression: Expression) -> Form:
        if expression.name in EXPANSIONS:
            return self.of(expanded(expression))
        name, forms = expression.name, list(map(self.of, expression.operands))
        if expression.constant is not None:
            return expression.constant, self._one
        if not forms:
            return 1, self._shape(expression)
        (a, s), (b, t) = forms[0], forms[-1]
        if name in ("add", "subtract"):
            terms = self._gathered("add", [(s, a), (t, b if name == "add" else -b)])
            sign = -1 if terms[min(terms)] < 0 else 1
            return sign, self._joined("add", {shape: sign * weight for shape, weight in terms.items()})
        if name == "multiply" or (name == "divide" and b):
            factors = self._gathered("multiply", [(s, 1), (t, 1 if name == "multiply" else -1)])
            return a * b if name == "multiply" else a / b, self._joined("multiply", factors)
        if name == "power" and t == self._one and b % 1 == 0:
            return -1 if a < 0 and b % 2 else 1, self._shape(name, abs(a), s, b)
        if name in _EVEN | _ODD:
            return -1 if a < 0 and name in _ODD else 1, self._shape(name, abs(a), s)
        return 1, self._shape(name, frozenset(forms) if name in _COMMUTING else tuple(forms))
