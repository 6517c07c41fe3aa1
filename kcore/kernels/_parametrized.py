"""Everything that follows from a class's declared parameters."""

import inspect
from typing import Any, ClassVar, Self

from kcore.kernels._parameters import REQUIRED, Parameter, same_value, source


class Parametrized:
    _parameters: ClassVar[dict[str, Parameter]] = {}
    _positional: ClassVar[tuple[str, ...]] = ()
    #: For classes whose first parameter is easily mistaken for another.
    _keyword_only: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        declared = {name: value for name, value in vars(cls).items() if isinstance(value, Parameter)}
        cls._parameters = {**cls._parameters, **declared}
        cls._positional = tuple(
            name
            for index, (name, parameter) in enumerate(cls._parameters.items())
            if not cls._keyword_only and (index == 0 or parameter.default is REQUIRED)
        )
        if cls.__init__ is Parametrized.__init__:
            kinds = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
            cls.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
                [
                    inspect.Parameter(name, kinds[name in cls._positional], default=parameter.default)
                    for name, parameter in cls._parameters.items()
                ]
            )
        else:
            cls.__signature__ = None  # type: ignore[attr-defined]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # Signature.bind would do, but it takes as long as a small Gram matrix.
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

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name, as in scikit-learn."""
        return {name: getattr(self, name) for name in self._parameters}

    def set_params(self, **params: Any) -> Self:
        """Change parameters in place, as in scikit-learn. If any is refused, none is changed."""
        before = dict(self.__dict__)
        try:
            for name, value in params.items():
                if name not in self._parameters:
                    raise ValueError(f"{type(self).__name__} has no parameter {name!r}, only {list(self._parameters)}")
                setattr(self, name, value)
            self._check_together()
        except Exception:
            self.__dict__ = before
            raise
        return self

    def __repr__(self) -> str:
        changed = (
            f"{name}={source(getattr(self, name))}"
            for name, parameter in self._parameters.items()
            if not same_value(getattr(self, name), parameter.default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and same_value(self.__dict__, other.__dict__)

    def __hash__(self) -> int:
        # Parameters can change, so they must stay out of the hash.
        return hash(type(self))
