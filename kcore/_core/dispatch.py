"""Chooses the instruction set whose loops run."""

import os
from importlib import import_module
from importlib.util import find_spec

from kcore._core import cpu

loops = cpu.selected_loops
loops["g"] = import_module("kcore._core._loops_extended")
_current = ""


def available() -> list[str]:
    """The instruction sets that were built and that this processor runs, the best last."""
    return [name for name in cpu.instruction_sets if find_spec(f"kcore._core._loops_{name}_float64")]


def current() -> str:
    return _current


def select(name: str) -> None:
    global _current
    if name not in available():
        raise ValueError(f"the available instruction sets are {', '.join(available())}, not {name!r}")
    loops["f"] = import_module(f"kcore._core._loops_{name}_float32")
    loops["d"] = import_module(f"kcore._core._loops_{name}_float64")
    _current = name


try:
    select(os.environ.get("KCORE_SIMD") or available()[-1])
except ValueError as error:
    raise ImportError(f"KCORE_SIMD has an unusable value: {error}") from None
