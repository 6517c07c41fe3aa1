"""A kernel's fit as JSON, for files that are opened without trusting them as a pickle is trusted.

The text holds data, and only descriptions of classes, functions and other objects. Reading it looks up no names:
those come from the kernel that it is read into, which was built by the same expression.
"""

import base64
import io
import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas
from scipy import sparse

from kcore._kernel.parametrized import Parametrized
from kcore._prepare.libraries import is_array_like, is_frame
from kcore._prepare.models import is_model

_ATOMS = bool, int, float, str, type(None)
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset, bytes)}
_RANGES = {"slice": slice, "range": range}


def has_fit(kernel: Parametrized) -> bool:
    """Whether any part of the kernel has a fit or a model."""
    return bool(_fits(kernel))


def fit_to_json(kernel: Parametrized) -> str:
    return json.dumps(_Writer().written(_fits(kernel)), separators=(",", ":"))


def with_fit_from_json(kernel: Any, text: str) -> Any:
    """A copy of the kernel with the fit that was written. Raises a ValueError if it lacks a part or an object."""
    writer, kernel = _Writer(), kernel._copy()
    writer.written(_fits(kernel))
    kernel._discard_fit()
    parts = {(prefix, type(part).__name__): part for prefix, part in kernel._walk()}
    for (prefix, name), fit in _read(json.loads(text), writer.objects).items():
        if (prefix, name) not in parts:
            raise ValueError(f"the saved kernel has a fitted {name}, which this one lacks in that place")
        vars(parts[prefix, name]).update(fit)
    return kernel


def _fits(kernel: Parametrized) -> dict[tuple[str, str], dict[str, Any]]:
    """By each part's place and class: its fit with the parameters that shape it, and its model."""
    fits = {}
    for prefix, part in kernel._walk():
        shaping = [name for name, parameter in part._parameters.items() if parameter.shapes_fit]
        names = {"_fitted", "model", "alphabet", *shaping}
        if part._fitted is not None or is_model(vars(part).get("model")):
            fits[prefix, type(part).__name__] = {name: value for name, value in vars(part).items() if name in names}
    return fits


class _Writer:
    """Writes a value as an atom, or as a list that starts with a tag."""

    def __init__(self) -> None:
        #: What it could only describe, in the order in which it came.
        self.objects: dict[str, list[Any]] = defaultdict(list)

    def written(self, value: Any, is_in_model: bool = False) -> Any:
        kind = type(value)
        if kind in _ATOMS:
            return value
        if kind in _COLLECTIONS.values():
            return [kind.__name__, *(self.written(item, is_in_model) for item in value)]
        if kind in _RANGES.values():
            return [kind.__name__, *map(self.written, (value.start, value.stop, value.step))]
        if isinstance(value, Mapping) and not sparse.issparse(value):
            return ["dict", *(self.written(item, is_in_model) for item in value.items())]
        if is_array_like(kind) and not is_frame(kind):
            return self._array(np.asarray(value), is_in_model)
        if (pd := get_pandas()) and isinstance(value, pd.Interval):  # a level that pandas.cut has made
            left, right = value.left, value.right
            ends = [left.asm8, right.asm8] if isinstance(left, pd.Timestamp | pd.Timedelta) else [left, right]
            is_zoned = isinstance(left, pd.Timestamp) and left.tz is not None
            return ["interval", self.written(np.array(ends)), value.closed, is_zoned]
        if hasattr(value, "__dict__") and not callable(value) and (is_in_model or is_model(value)):
            state = self.written(value.__getstate__() or {}, True)
            return ["instance", self._described(kind, f"the class {kind.__name__}"), state]
        return self._described(value, kind.__name__ if is_in_model else _description(value), is_in_model)

    def _array(self, array: np.ndarray, is_in_model: bool) -> list[Any]:
        if array.dtype == object:
            return ["objects", self.written(array.ravel().tolist(), is_in_model), self.written(array.shape)]
        np.save(file := io.BytesIO(), array)
        return ["array", base64.b64encode(file.getvalue()).decode()]

    def _described(self, value: Any, description: str, is_optional: bool = False) -> list[Any]:
        """A model's values don't depend on its other objects, such as a random generator, so those are optional."""
        self.objects[description].append(value)
        return ["described", description, len(self.objects[description]) - 1, is_optional]


def _description(value: Any) -> str:
    """Text that is the same in every process, and that tells objects apart as far as it can."""
    name = type(value).__name__
    if callable(value):
        return f"the function {getattr(value, '__name__', name)}"
    return f"a {name}" if " at 0x" in (text := repr(value)) else text


def _read(written: Any, objects: dict[str, list[Any]]) -> Any:
    if not isinstance(written, list):
        return written
    tag, items = written[0], [_read(item, objects) for item in written[1:]]
    match tag, *items:
        case "dict", *pairs:
            return dict(pairs)
        case "array", text:
            return np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)[()]
        case "objects", cells, shape:
            return np.fromiter(cells, object, len(cells)).reshape(shape)
        case "interval", ends, closed, is_zoned:
            import pandas as pd

            return pd.Interval(*(pd.to_datetime(ends, utc=True) if is_zoned else pd.Index(ends)), closed=closed)
        case "instance", kind, state:
            instance = object.__new__(kind)
            getattr(instance, "__setstate__", vars(instance).update)(state)
            return instance
        case "described", description, position, is_optional:
            if candidates := objects[description]:
                return candidates[min(position, len(candidates) - 1)]
            if is_optional:
                return None
            raise ValueError(f"the saved kernel has {description}, which can't be saved and which this one lacks")
    return _RANGES[tag](*items) if tag in _RANGES else _COLLECTIONS[tag](items)
