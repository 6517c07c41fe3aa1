"""Stand-ins for a function's arguments, which record what NumPy is asked to do with them."""

import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from kcore.kernels.formula import functions
from kcore.kernels.formula.expression import Expression, apply, indexed, number, reduced, stack

_WAYS_OUT = "Radial takes any function of the distance, and Custom any function at all."
_METHODS = frozenset({"sum", "mean", "prod", "max", "min", "any", "all", "var", "std", "dot", "clip"})


class Untraceable(TypeError):
    def __init__(self, what: str, remedy: str = "") -> None:
        super().__init__(what, remedy)

    def __str__(self) -> str:
        what, remedy = self.args
        return f"Formula can't compile {what}. {remedy + ' ' if remedy else ''}{_WAYS_OUT}"


class Traced(NDArrayOperatorsMixin):
    """A stand-in for a number or a 1-D NumPy array, of floats or of booleans."""

    def __init__(self, expression: Expression, is_bool: bool = False) -> None:
        self.expression, self.is_bool = expression, is_bool
        #: Whether it is a slice or has been sliced, so that changing it in place would change another array too.
        self.shares_memory = False

    @staticmethod
    def of(value: Any) -> "Traced":
        if isinstance(value, Traced):
            return value
        if type(value) in (int, float):
            return Traced(number(value))
        array = _constant(value)
        if array.ndim > 1:
            raise Untraceable(f"a constant of shape {array.shape}", "A matrix can only be an operand of @.")
        return Traced(number(array.astype(np.float64)), array.dtype == bool)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = None, **options: Any) -> Any:
        if method != "__call__":
            raise Untraceable(f"{ufunc.__name__}.{method}")
        if options:
            raise Untraceable(f"{ufunc.__name__} with the option {next(iter(options))}=")
        result = _PRODUCTS[ufunc](*operands) if ufunc in _PRODUCTS else _ufunc(ufunc, list(map(Traced.of, operands)))
        if not out:
            return result
        target = out[0]
        if target.shares_memory if isinstance(target, Traced) else target is not operands[0]:
            raise Untraceable("a write to a slice, a sliced array or a buffer", "Give the result a new name.")
        if isinstance(target, Traced) and target.ndim:  # as in `x *= 2`, which aliases of x must see
            target.expression = result.expression
            return target
        return result

    def __array_function__(self, function: Any, types: Any, args: Any, options: dict[str, Any]) -> Any:
        name = f"{function.__module__}.{function.__name__}"
        if function not in _FUNCTIONS:
            raise Untraceable(name)
        try:
            return _FUNCTIONS[function](*args, **options)
        except TypeError:
            try:
                inspect.signature(_FUNCTIONS[function]).bind(*args, **options)
            except TypeError as mismatch:
                raise Untraceable(f"this call of {name} ({mismatch})") from None
            raise

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return lambda *args, **options: self.__array_function__(getattr(np, name), (), (self, *args), options)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        raise Untraceable(f"an array's .{name}")

    def __getitem__(self, key: Any) -> "Traced":
        if isinstance(key, Traced):
            raise Untraceable("indexing by the data", "Use np.where(condition, value, 0).")
        if isinstance(key, str) or (isinstance(key, list) and any(isinstance(each, str) for each in key)):
            raise Untraceable(f"the column name {key!r}", "Use positions, and order the columns with k.on([names]).")
        every = np.arange(self.size).reshape(self.shape)
        positions = every[key]
        if positions.ndim > 1:
            raise Untraceable("an array of more than one dimension", "The function gets one pair of rows at a time.")
        chosen = Traced(indexed(self.expression, positions if positions.ndim else int(positions)), self.is_bool)
        if positions.ndim and np.may_share_memory(positions, every):
            self.shares_memory = chosen.shares_memory = True
        return chosen

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise Untraceable("an assignment to part of an array", "Use np.where.")

    def __len__(self) -> int:
        if self.expression.width is None:
            raise TypeError("a number has no len()")
        return self.expression.width

    def __iter__(self) -> Iterator["Traced"]:
        return (self[i] for i in range(len(self)))

    @property
    def shape(self) -> tuple[int, ...]:
        return () if self.expression.width is None else (self.expression.width,)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> "Traced":
        return self

    def copy(self) -> "Traced":
        return Traced(self.expression, self.is_bool)

    def ravel(self) -> "Traced":
        return self if self.ndim else _joined([self])

    def astype(self, dtype: Any) -> "Traced":
        if np.dtype(dtype) == bool:
            return self != 0
        if np.dtype(dtype) != np.float64 and not (self.is_bool and np.dtype(dtype).kind in "if"):
            raise Untraceable(f"a conversion to {np.dtype(dtype)}")
        return Traced(self.expression)

    def __bool__(self) -> NoReturn:
        remedy = "Use np.where(condition, a, b), & and |, np.maximum or np.minimum."
        raise Untraceable(f"a Python `if` (or `and`, `or`, `max`, `min`) on {self._subject}", remedy)

    def __float__(self) -> NoReturn:
        remedy = "Leave float() out, and use NumPy's functions, such as np.exp for math.exp."
        raise Untraceable(f"a call of float(), int() or the math module on {self._subject}", remedy)

    __int__ = __index__ = __complex__ = __floor__ = __ceil__ = __trunc__ = __float__

    def __round__(self, digits: Any = None) -> NoReturn:
        raise Untraceable("round()")

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        remedy = "x and y are arrays already, and np.stack makes a vector from a list of numbers."
        what = "a conversion to an array, by np.array, np.asarray, a function that is given a list, or another library"
        raise Untraceable(what, remedy)

    @property
    def _subject(self) -> str:
        return "the data" if self.expression.rows else "a parameter that is being learned"


def _constant(value: Any) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf" or np.ma.is_masked(value):
        raise Untraceable(f"the constant {value!r}", "Constants must be real numbers, or vectors of them.")
    return array


def _ufunc(ufunc: np.ufunc, operands: list[Traced]) -> Traced:
    if all(operand.is_bool for operand in operands):
        if ufunc in functions.TRANSCENDENTAL_UFUNCS:
            what = f"{ufunc.__name__} of booleans, which NumPy rounds to float16"
            raise Untraceable(what, "Convert them first, with .astype(float).")
        ufunc = functions.ON_TRUTH_VALUES.get(ufunc, ufunc)
    if ufunc in functions.DERIVED:
        return functions.DERIVED[ufunc](*(Traced(operand.expression) for operand in operands))
    if ufunc not in functions.BASIC:
        raise Untraceable(f"the function {ufunc.__name__}")
    expression = functions.BASIC[ufunc](*(operand.expression for operand in operands))
    return Traced(expression, ufunc in functions.TESTS or (ufunc is np.absolute and operands[0].is_bool))


def _dot(a: Any, b: Any) -> Traced:
    """Return the product of two vectors, or of a vector and a constant matrix."""
    if np.ndim(b) == 2:
        a, b = np.transpose(b), a
    if np.ndim(a) == 2:
        return _joined([_dot(row, b) for row in _constant(a)])
    s, t = Traced.of(a), Traced.of(b)
    m, n = s.expression.width, t.expression.width
    if m is None or m != n:
        raise ValueError(f"a dot product needs two vectors of one length, not of lengths {m} and {n}")
    product = Traced(reduced("sum", apply("multiply", s.expression, t.expression), is_dot=True))
    return product > 0 if s.is_bool and t.is_bool else product


def _inner(a: Any, b: Any) -> Traced:
    return _dot(b, a) if np.ndim(b) == 2 else _dot(a, b)


def _flat(a: Any) -> Any:
    return a.ravel() if isinstance(a, Traced) else np.ravel(a)


def _along_features(reduce: Callable[[Traced], Any]) -> Callable[..., Any]:
    def function(a: Traced, axis: int | None = None) -> Any:
        if axis not in (None, 0, -1):
            raise Untraceable(f"a reduction along axis {axis}", "The function gets one pair of 1-D rows at a time.")
        return reduce(a)

    return function


def _norm(x: Traced, ord: Any = None, axis: int | None = None) -> Traced:
    x = x.astype(float).ravel()
    if isinstance(ord, Traced):
        return np.sum(abs(x) ** ord, axis) ** (1 / ord)
    if ord in (np.inf, -np.inf):
        return (np.max if ord > 0 else np.min)(abs(x), axis)
    if ord == 0:
        return np.sum(x != 0, axis)
    if ord in (None, 2) and axis is None:
        return np.sqrt(x @ x)
    return np.sum(abs(x) ** (ord or 2), axis) ** (1 / (ord or 2))


def _where(condition: Any, x: Any, y: Any) -> Traced:
    test, yes, no = map(Traced.of, (condition, x, y))
    return Traced(functions.where(test.expression, yes.expression, no.expression), yes.is_bool and no.is_bool)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


def _joined(arrays: Any) -> Traced:
    parts = list(map(Traced.of, arrays))
    elements = []
    for part in parts:
        elements += [indexed(part.expression, i) for i in range(len(part))] if part.ndim else [part.expression]
    return Traced(stack(elements), all(part.is_bool for part in parts))


def _stack(arrays: Any) -> Traced:
    if any(map(np.ndim, arrays)):
        raise Untraceable("an array of more than one dimension", "np.concatenate joins vectors.")
    return _joined(arrays)


_PRODUCTS = {np.matmul: _dot, np.vecdot: _inner}
#: The supported NumPy functions that are not ufuncs.
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.sum: _along_features(lambda a: Traced(reduced("sum", a.expression))),
    np.prod: _along_features(lambda a: Traced(reduced("prod", a.expression))),
    np.mean: _along_features(lambda a: a.sum() / a.size),
    np.var: _along_features(lambda a: ((a - a.mean()) ** 2).mean()),
    np.std: _along_features(lambda a: a.var() ** 0.5),
    np.average: _along_features(lambda a: a.mean()),
    np.count_nonzero: _along_features(lambda a: (a != 0).sum()),
    np.any: _along_features(lambda a: (a != 0).sum() > 0),
    np.all: _along_features(lambda a: (a == 0).sum() == 0),
    **dict.fromkeys([np.max, np.amax], _along_features(lambda a: Traced(reduced("max", a.expression), a.is_bool))),
    **dict.fromkeys([np.min, np.amin], _along_features(lambda a: Traced(functions.min_of(a.expression), a.is_bool))),
    np.dot: lambda a, b: _dot(a, b) if np.ndim(a) and np.ndim(b) else a * b,
    np.inner: lambda a, b: _inner(a, b) if np.ndim(a) and np.ndim(b) else a * b,
    np.vdot: lambda a, b: _dot(_flat(a), _flat(b)),
    np.linalg.norm: _norm,
    np.where: _where,
    np.clip: _clip,
    np.sinc: lambda x: np.where(x == 0, 1, np.sin(math.pi * x) / (math.pi * x)),
    np.diff: lambda a: a[1:] != a[:-1] if a.is_bool else a[1:] - a[:-1],
    np.stack: _stack,
    np.append: lambda arr, values: _joined([arr, values]),
    **dict.fromkeys([np.concatenate, np.hstack], _joined),
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a: a.size,
    np.zeros_like: lambda a: np.zeros(a.shape, bool if a.is_bool else float),
    np.ones_like: lambda a: np.ones(a.shape, bool if a.is_bool else float),
}


def expanded(expression: Expression) -> Expression:
    """Write a function that the core lacks in terms of others."""
    return functions.EXPANSIONS[expression.name](*map(Traced, expression.operands)).expression


def trace(function: Callable[..., Any], n_features: int, parameters: dict[str, Any]) -> Expression:
    """Trace the function on two rows, and return its result. Each parameter is an Expression or a plain value."""
    x, y = (Traced(Expression.of(name, (), n_features, range(n_features))) for name in "xy")
    given = {name: Traced(value) if isinstance(value, Expression) else value for name, value in parameters.items()}
    try:
        result = function(x, y, **given)
    except Exception as error:
        if not isinstance(error, Untraceable):
            arguments = "".join(f", {name}=..." for name in parameters)
            error.add_note(
                f"Formula called function(x, y{arguments}), where x and y stand for rows of {n_features} features."
            )
        if learned := [name for name, value in parameters.items() if isinstance(value, Expression)]:
            error.add_note(
                f"For a gradient, the parameters {learned} are traced too. If one must stay a plain number or "
                "array, leave it out of theta by calling with_bounds(name='fixed')."
            )
        raise
    if result is None or np.size(result) != 1:
        found = "None" if result is None else f"a vector of {np.size(result)}; reduce it, as np.sum does"
        raise ValueError(f"Formula's function must return one number for a pair of rows, but it returned {found}")
    expression = Traced.of(result).expression
    return expression if expression.width is None else indexed(expression, 0)
