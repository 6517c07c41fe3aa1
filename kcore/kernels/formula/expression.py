"""Expressions, which record what a function computes from two rows, step by step as it was written."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial, reduce
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np

from kcore._graph.coefficients import Coefficient
from kcore._lazy import lazy

#: Bit flags for what an expression can depend on.
X, Y, THETA = 1, 2, 4
MAX_DEPTH = 150
#: Each reduction, with the operation that it repeats.
REDUCTIONS = {"sum": "add", "prod": "multiply", "max": "maximum"}

COMPARISONS = {"less", "same"}
#: NumPy takes these powers by plain arithmetic.
PLAIN_EXPONENTS = 0, 2, 0.5, -1

_NEVER_NEGATIVE = {"squared distance", "abs", "exp", "exp2", "cosh", "hypot", "arccos", "arccosh", *COMPARISONS}
_KEEPING_SIGN = {"add", "multiply", "divide", "minimum", "keep", "stack", *REDUCTIONS}
_KEEPING_SIGN |= {"log1p", "expm1", "sinh", "tanh", "arcsin", "arctan", "arcsinh", "arctanh"}
_READS = {"x": X, "y": Y, "squared distance": X | Y}


class Expression:
    """A number, or a vector of `width` numbers. Equal expressions are one object.

    It is a row ("x" or "y", whose `data` are its columns), the rows' "squared distance", a "number" (whose `data` is a
    Coefficient), a reduction (whose `data` is True for a dot product), a "stack" of single numbers, or an operation on
    each element. The `data` of a power is the ufunc that NumPy uses for it, if any.
    """

    __match_args__ = ("name", "operands")
    _alive: ClassVar[WeakValueDictionary[Hashable, "Expression"]] = WeakValueDictionary()

    def __init__(self, name: str, operands: tuple["Expression", ...], width: int | None, data: Any) -> None:
        self.name, self.operands, self.width, self.data = name, operands, width, data
        self.reads: int = _READS.get(name, 0) | (THETA if name == "number" and data.exponents else 0)
        self.depth: int = 1 + max((operand.depth for operand in operands), default=0)
        self.has_stack: bool = name == "stack" or (width is not None and any(each.has_stack for each in operands))
        for operand in operands:
            self.reads |= operand.reads
        if self.depth > MAX_DEPTH:
            raise ValueError(
                f"Formula's function chains more than {MAX_DEPTH} operations. Replace a loop over the features, or "
                "Python's sum, by operations on whole rows and np.sum."
            )

    @staticmethod
    def of(
        name: str, operands: tuple["Expression", ...] = (), width: int | None = None, data: Any = None, key: Any = None
    ) -> "Expression":
        key = name, operands, width, data if key is None else key
        return Expression._alive.get(key) or Expression._alive.setdefault(key, Expression(name, operands, width, data))

    @property
    def rows(self) -> int:
        """Which of X and Y it reads."""
        return self.reads & (X | Y)

    @property
    def constant(self) -> float | None:
        """Its value, if it is a single number that doesn't depend on theta, and otherwise None."""
        return self.data.value if self.name == "number" and self.width is None and not self.reads else None

    @lazy
    def is_non_negative(self) -> bool:
        """Whether its form shows that it is never below 0."""
        if self.name == "number":
            return bool(np.all(self.data.value >= 0))
        if self.name == "power":
            exponent = self.operands[1].constant
            return self.operands[0].is_non_negative or (exponent is not None and exponent % 2 != 1)
        if self.name == "maximum":
            return any(operand.is_non_negative for operand in self.operands)
        keeps_sign = self.name in _KEEPING_SIGN and all(operand.is_non_negative for operand in self.operands)
        return keeps_sign or self.name in _NEVER_NEGATIVE

    @lazy
    def mirrored(self) -> "Expression":
        """The same expression with x and y exchanged."""
        if not self.rows:
            return self
        name = {"x": "y", "y": "x"}.get(self.name, self.name)
        return Expression.of(name, tuple(operand.mirrored for operand in self.operands), self.width, self.data)

    @lazy
    def factored(self) -> tuple[Coefficient, "Expression | None"]:
        """A coefficient and the remaining factor, if any. Their product may round differently from the expression."""
        with np.errstate(all="ignore"):
            found = _factored(self)
        return found if found is not None and is_moderate(found[0]) else (Coefficient(1), self)


def is_moderate(coefficient: Coefficient) -> bool:
    """Return whether the coefficient can be moved within a product without the risk of an overflow."""
    return coefficient.holds(_are_moderate)


def _are_moderate(numbers: Any) -> bool:
    sizes = abs(numbers)
    if isinstance(sizes, float):
        return 1e-50 < sizes < 1e50
    return bool(((sizes == 0) | (sizes > 1e-50) & (sizes < 1e50)).all())


def _factored(expression: Expression) -> tuple[Coefficient, Expression | None] | None:
    match expression:
        case Expression("number"):
            return expression.data, None
        case Expression("multiply", (s, t)):
            (a, u), (b, v) = s.factored, t.factored
            return a * b, apply("multiply", u, v) if u and v else u or v
        case Expression("divide", (s, t)) if t.factored[1] is None and np.all(t.factored[0].value):
            return s.factored[0] * (1 / t.factored[0]), s.factored[1]
        case Expression("abs", (s,)):
            a, u = s.factored
            return abs(a), u and apply("abs", u)
        case Expression("power", (s, t)) if t.constant is not None and abs(t.constant) <= 6:
            a, u = s.factored
            if t.constant % 1 and np.any(a.value < 0):
                return None
            if u and u.name == "power" and u.operands[1].constant == 0.5 and u.operands[0].is_non_negative:
                b, u = apply("power", u.operands[0], number(t.constant / 2)).factored  # the square of a norm, say
                return a**t.constant * b, u
            return a**t.constant, u and apply("power", u, t)
        case Expression("sum", (s,)) if s.factored[0].is_scalar and (rest := s.factored[1]) and rest.width:
            return s.factored[0], reduced("sum", rest, expression.data)
    return None


def number(value: Any) -> Expression:
    coefficient = Coefficient.of(value)
    indices = tuple((np.asarray(indices).tobytes(), power) for indices, power in coefficient.exponents)
    identity: Hashable = np.asarray(coefficient.value).tobytes()
    if coefficient.is_variable:
        identity = coefficient.recipe, id(coefficient.guards)
    width = None if coefficient.is_scalar else len(coefficient.value)
    return Expression.of("number", (), width, coefficient, (identity, indices))


def apply(name: str, *operands: Expression, data: Any = None) -> Expression:
    """An operation on each element, which broadcasts as NumPy's do."""
    widths = {operand.width for operand in operands} - {None}
    if len(widths) > 1:
        if len(widths - {1}) > 1:
            raise ValueError(f"operands could not be broadcast together, with lengths {[s.width for s in operands]}")
        operands = tuple(indexed(operand, 0) if operand.width == 1 else operand for operand in operands)
        widths -= {1}
    s, t = operands[0], operands[-1]
    if name == "multiply" and s is t:
        return apply("power", s, number(2))
    if name == "power" and t.constant == 1:
        return s
    if name == "power" and s.name == "abs" and t.constant is not None and t.constant % 2 == 0:
        operands = s.operands[0], t
    if name == "power" and t.constant not in PLAIN_EXPONENTS:
        # NumPy raises an array with a loop of its own, and a single number as float_power does.
        data = data or (np.power if widths else np.float_power)
    return Expression.of(name, operands, widths.pop() if widths else None, data)


def stack(elements: Sequence[Expression]) -> Expression:
    return Expression.of("stack", tuple(elements), len(elements))


def reduced(name: str, vector: Expression, is_dot: bool = False) -> Expression:
    if vector.width is None:
        return vector
    if not vector.width:
        return number(getattr(np, name)(np.empty(0)))
    if not vector.has_stack:
        return Expression.of(name, (vector,), data=is_dot)
    return _pairwise(partial(apply, REDUCTIONS[name]), [indexed(vector, i) for i in range(vector.width)])


def _pairwise(join: Callable[[Expression, Expression], Expression], terms: list[Expression]) -> Expression:
    """Join the terms in the order of np.sum, as the core's Fold.PAIRWISE does. That keeps the expression shallow."""
    half, whole = len(terms) // 16 * 8, len(terms) // 8 * 8
    if len(terms) > 128:
        return join(_pairwise(join, terms[:half]), _pairwise(join, terms[half:]))
    parts = [reduce(join, terms[i:whole:8]) for i in range(8)] if whole else []
    while len(parts) > 1:
        parts = list(map(join, parts[::2], parts[1::2]))
    return reduce(join, parts + terms[whole:])


def indexed(vector: Expression, positions: int | np.ndarray) -> Expression:
    """Select one element, or a vector of some. The selection is pushed down to the rows and the constants."""
    width = None if isinstance(positions, int) else len(positions)

    def chosen(items: Sequence[Any]) -> Any:
        return items[positions] if isinstance(positions, int) else tuple(map(items.__getitem__, positions.tolist()))

    @cache
    def of(part: Expression) -> Expression:
        if part.width is None:
            return part
        if part.name in ("x", "y"):
            return Expression.of(part.name, (), width, chosen(part.data))
        if part.name == "number":
            return number(part.data[positions])
        if part.name == "stack":
            return chosen(part.operands) if width is None else stack(chosen(part.operands))
        return apply(part.name, *map(of, part.operands), data=part.data)

    is_all = width == vector.width and np.array_equal(positions, range(width or 0))
    return vector if is_all else of(vector)
