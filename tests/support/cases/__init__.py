"""The catalogue of example kernels. Every module here is found by itself, and lists its own in `CASES`."""

import importlib
import pkgutil

import pytest

ALL = [
    case
    for module in pkgutil.iter_modules(__path__)
    for case in importlib.import_module(f"{__name__}.{module.name}").CASES
]
ON_ARRAYS = [case for case in ALL if case.make_data is None]


def each(cases):
    """Parametrise a test's `case` argument."""
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)
