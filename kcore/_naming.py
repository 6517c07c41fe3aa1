"""Gives public classes and functions the name of their public module, so that pickles don't name private files."""

import sys
from collections.abc import Iterable
from types import FunctionType


def publish(module: str, names: Iterable[str]) -> None:
    for name in names:
        value = getattr(sys.modules[module], name)
        if isinstance(value, type | FunctionType):
            value.__module__ = module
