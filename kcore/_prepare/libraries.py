"""Recognising the objects of optional libraries, without importing them."""

import sys
from typing import Any


def is_instance(value: Any, module: str, name: str) -> bool:
    """Whether the value is of the class `module.name`. It can't be if the module was never imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_arrow_array(value: Any) -> bool:
    return is_instance(value, "pyarrow", "ChunkedArray") or is_instance(value, "pyarrow", "Array")


def plain_list(values: Any) -> list[Any]:
    """The items as a list. Those of an Arrow array are unwrapped."""
    return values.to_pylist() if is_arrow_array(values) else list(values)


def is_array_like(value: Any) -> bool:
    return hasattr(value, "__array__")


def is_frame(value: Any) -> bool:
    """Whether it is a data frame of any library, including those that narwhals doesn't know."""
    return hasattr(value, "columns")
