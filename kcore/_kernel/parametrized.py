"""Everything that follows from a class's declared parameters: the constructor, get_params, repr, equality."""

import inspect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import count
from typing import Any, ClassVar, Self

from kcore._kernel.parameters import REQUIRED, Parameter, same_value, source
from kcore._migrations import Versioned

MAX_DEPTH = 64
MAX_KERNELS = 100_000


class Parametrized(Versioned):
    """An instance's dict holds its parameters, and `_name`, `_bounds` and `_fitted` if it has those."""

    _parameters: ClassVar[dict[str, Parameter]] = {}
    _positional: ClassVar[tuple[str, ...]] = ()
    #: For classes whose first parameter is easily mistaken for another.
    _keyword_only: ClassVar[bool] = False

    _name: str | None = None
    _bounds: dict[str, Any] | None = None
    #: What `fit` learned, as plain data, since pickles hold it. It is replaced, never changed.
    _fitted: Any = None

    def __init_subclass__(cls) -> None:
        declared = {name: value for name, value in vars(cls).items() if isinstance(value, Parameter)}
        cls._parameters = {**cls._parameters, **declared}
        cls._positional = tuple(
            name
            for index, (name, parameter) in enumerate(cls._parameters.items())
            if not cls._keyword_only and (index == 0 or parameter.default is REQUIRED)
        )
        kinds = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
        signature = inspect.Signature(
            [
                inspect.Parameter(name, kinds[name in cls._positional], default=parameter.default)
                for name, parameter in cls._parameters.items()
            ]
        )
        cls.__signature__ = signature if cls.__init__ is Parametrized.__init__ else None  # type: ignore[attr-defined]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # Signature.bind would be simpler, but it takes as long as computing a small Gram matrix.
        given = dict(zip(self._positional, args, strict=False), **kwargs)
        if len(given) != len(args) + len(kwargs) or not given.keys() <= self._parameters.keys():
            self._refuse_call(args, kwargs)
        for name, parameter in self._parameters.items():
            value = given.get(name, parameter.default)
            if value is REQUIRED:
                self._refuse_call(args, kwargs)
            parameter.__set__(self, value)
        self._check_together()

    def _refuse_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        signature = inspect.signature(type(self))
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{type(self).__name__}{signature}: {error}") from None

    def _check_together(self) -> None:
        """Raise if the parameters, each valid alone, contradict each other."""

    # A class overrides these if one constructor argument holds further named parameters, as in Formula.

    def _named_parameters(self) -> dict[str, Parameter]:
        return {}

    def _get(self, name: str) -> Any:
        return getattr(self, name)

    def _set(self, name: str, value: Any) -> None:
        setattr(self, name, value)

    def _all_parameters(self) -> dict[str, Parameter]:
        return self._parameters | self._named_parameters()

    # A class made of other kernels overrides these.

    def _parts(self) -> dict[str, Any]:
        """The kernels inside this one, by their names in get_params."""
        return {}

    def _set_parts(self, parts: dict[str, Any]) -> None:
        """Replace all the parts, without changing any container that a copy shares."""
        self.__dict__.update(parts)

    def _parts_width(self, n_features: int | None) -> int | None:
        """The largest number of features that any part sees."""
        return n_features

    def _discard_fit(self) -> None:
        for _, kernel in self._walk():
            kernel.__dict__.pop("_fitted", None)

    def _copy(self, depth: int = 0, tally: Iterator[int] | None = None) -> Self:
        """Expressions are built by copying, so their limits are checked here. `tally` counts the kernels copied."""
        tally = tally or count(1)
        if depth > MAX_DEPTH:
            raise ValueError(f"an expression can nest {MAX_DEPTH} deep at most; long sums and products count once")
        if next(tally) > MAX_KERNELS:
            raise ValueError(
                f"an expression can hold {MAX_KERNELS:,} kernels at most, and a part counts each time it is used. "
                "Write k + k as 2 * k and k * k as k ** 2, or share kernels through the labels of Paths."
            )
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__)
        if parts := self._parts():
            copy._set_parts({name: part._copy(depth + 1, tally) for name, part in parts.items()})
        return copy

    def __copy__(self) -> Self:
        return self._copy()

    def _walk(self, prefix: str = "") -> Iterator[tuple[str, Self]]:
        """This kernel and all those inside, each with the prefix of its parameters' names."""
        yield prefix, self
        for name, part in self._parts().items():
            yield from part._walk(f"{prefix}{name}__")

    def _named_parts(self) -> dict[str, list[Self]]:
        named: dict[str, list[Self]] = {}
        for _, kernel in self._walk():
            if kernel._name is not None:
                named.setdefault(kernel._name, []).append(kernel)
        return named

    def named(self, name: str) -> Self:
        """Return a copy with a name, by which its parameters can be reached at any depth of an expression.

        Parameters
        ----------
        name : str
            An identifier. After `named("trend")`, the key `trend__gamma` works in `get_params`, `set_params` and
            `with_bounds`.
        """
        if not isinstance(name, str) or not name.isidentifier() or "__" in name or name.endswith("_"):
            raise ValueError(f"a name must be an identifier without a double or final underscore, not {name!r}")
        if name == "kernel" or (name[0] == "k" and name[1:].isdigit()):
            raise ValueError(f"the name {name!r} is taken: expressions call their parts kernel, k1, k2 and so on")
        copy = self._copy()
        copy._name = name
        return copy

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name, as in scikit-learn.

        Parameters
        ----------
        deep : bool
            Also include the parameters of the kernels inside this one, under keys such as `k1__gamma`.
        """
        params = {name: getattr(self, name) for name in self._parameters} or self._parts()
        if not deep:
            return params
        named = [(f"{name}__", kernels[0]) for name, kernels in self._named_parts().items() if len(kernels) == 1]
        for start, root in [("", self), *named]:
            for prefix, kernel in root._walk(start):
                own = kernel.get_params(deep=False) | kernel._parts()
                own |= {name: kernel._get(name) for name in kernel._named_parameters()}
                params.update({prefix + name: value for name, value in own.items()})
        return params

    def set_params(self, **params: Any) -> Self:
        """Change parameters in place, as in scikit-learn, and return the kernel. If one is invalid, none changes."""
        before = [(kernel, kernel.__dict__.copy()) for _, kernel in self._walk()]
        try:
            # Replace whole parts first, so that other keys of the same call can set the new parts' parameters.
            turns: dict[tuple[bool, int], dict[str, Any]] = defaultdict(dict)
            for key, value in params.items():
                turns["__" in key and not _holds_kernel(value), key.count("__")][key] = value
            for turn in sorted(turns):
                self._set_at_one_depth(turns[turn])
            for _, kernel in self._walk():
                kernel._check_together()
        except Exception:
            for kernel, state in before:
                kernel.__dict__ = state
            raise
        return self

    def _set_at_one_depth(self, params: dict[str, Any]) -> None:
        for name in [name for name in params if name in self._parameters]:
            self._set(name, params[name])
        # This comes second, because the loop above may have added named parameters.
        for name in [name for name in params if name in self._named_parameters()]:
            self._set(name, params[name])
        # Listing the parts takes time proportional to their number, so it is done once for all keys.
        parts, named_parts, replaced = self._parts(), cache(self._named_parts), {}
        by_part: dict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in params.items():
            name, _, rest = key.partition("__")
            if rest and (name in parts or name in named_parts()):
                by_part[name][rest] = value
            elif not rest and name in parts and name not in self._parameters:
                replaced[name] = as_part(f"{type(self).__name__}'s {name}", value)
            elif key not in self._all_parameters():
                raise ValueError(f"{type(self).__name__} has no parameter {key!r}, only {list(self.get_params())}")
        if replaced:
            self._set_parts(parts | replaced)
        for name, own in by_part.items():
            found = [parts[name]] if name in parts else named_parts()[name]
            if len(found) > 1:
                raise ValueError(
                    f"{len(found)} parts are named {name!r}; give them different names, "
                    f"or use keys like k1__{next(iter(own))}"
                )
            found[0]._set_at_one_depth(own)

    def __repr__(self) -> str:
        return self._source()

    def _source(self, precedence: int = 0) -> str:
        """The expression that builds this kernel, in brackets if it binds less tightly than `precedence`."""
        suffix = ""
        if self._bounds:
            suffix += f".with_bounds({', '.join(f'{name}={source(ends)}' for name, ends in self._bounds.items())})"
        if self._name:
            suffix += f".named({self._name!r})"
        text, own = self._expression()
        return (f"({text})" if own < (CALL if suffix else precedence) else text) + suffix

    def _expression(self) -> tuple[str, int]:
        """The source without name or bounds, and its precedence."""
        changed = (
            f"{name}={source(getattr(self, name))}"
            for name, parameter in self._parameters.items()
            if not same_value(getattr(self, name), parameter.default)
        )
        return f"{type(self).__name__}({', '.join(changed)})", CALL

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and same_value(self.__dict__, other.__dict__)

    def __hash__(self) -> int:
        # Parameters can change, so they must stay out of the hash.
        return hash(type(self))


SUM, PRODUCT, POWER, CALL = range(4)


def _holds_kernel(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
    return any(isinstance(item, Parametrized) for item in items)


def as_parts(subject: str, values: Iterable[Any]) -> tuple[Any, ...]:
    """Check and copy the parts of an expression. A kernel used twice therefore has two sets of parameters."""
    parts, tally = [], count(2)  # the expression itself is the first
    for value in values:
        if not isinstance(value, Parametrized):
            raise TypeError(f"{subject} must be a kcore kernel, not {value!r}; Custom makes one from a function")
        parts.append(value._copy(1, tally))
    return tuple(parts)


def as_part(subject: str, value: Any) -> Any:
    return as_parts(subject, [value])[0]


class NumberedParts(Parametrized):
    """Made of a tuple of kernels, which get_params calls k1, k2 and so on."""

    kernels: Any

    def _parts(self) -> dict[str, Any]:
        return {f"k{number}": kernel for number, kernel in enumerate(self.kernels, 1)}

    def _set_parts(self, parts: dict[str, Any]) -> None:
        self.__dict__["kernels"] = tuple(parts.values())


class Part(Parameter):
    """A parameter that is a kernel."""

    def __set__(self, kernel: Any, value: Any) -> None:
        kernel.__dict__[self.name] = as_part(f"{type(kernel).__name__}'s {self.name}", value)
