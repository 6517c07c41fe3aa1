"""Gives public classes and functions the name of their public module, so that pickles don't name private files."""

import sys
from collections.abc import Iterable
from types import FunctionType
from typing import Any


class _PublicModule(str):
    """Reads and pickles as the public module's name, but finds the class's own module in `sys.modules`.

    pickle writes a class's `__module__`, and `inspect.getsource` looks its file up by the same attribute. With a plain
    string, only one of them could be right.
    """

    own: str

    def __hash__(self) -> int:
        return hash(self.own)

    def __eq__(self, other: object) -> bool:
        return other == self.own or str.__eq__(self, other) is True

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def publish(module: str, names: Iterable[str]) -> None:
    for value in map(vars(sys.modules[module]).get, names):
        if isinstance(value, type | FunctionType) and not isinstance(value.__module__, _PublicModule):
            name, line = _PublicModule(module), vars(value).get("__firstlineno__")
            name.own, value.__module__ = value.__module__, name
            if line is not None:  # Python 3.13 forgets it when the module changes
                type.__setattr__(value, "__firstlineno__", line)
