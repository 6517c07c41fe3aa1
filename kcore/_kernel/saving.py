"""A kernel's parameters and fit as JSON, for files that are opened without trusting them as a pickle is trusted.

The text holds data, and only descriptions of classes, functions and other objects. Reading it imports nothing: it
takes those from a template, which is a kernel that was built by the same code.
"""

import base64
import io
import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from kcore._kernel.parametrized import Parametrized
from kcore._prepare.models import is_model

_ATOMS = bool, int, float, str, type(None)
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset, bytes)}
_RANGES = {"slice": slice, "range": range}


def to_json(kernel: Any) -> str:
    return json.dumps(_Writer().written(kernel), separators=(",", ":"))


def from_json(text: str, template: Any) -> Any:
    """The kernel that was written. Raises a ValueError if the template lacks an object that it needs."""
    writer = _Writer()
    writer.written(template)
    return _read(json.loads(text), writer.objects)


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
        if hasattr(kind, "__array__") and not hasattr(kind, "columns"):
            return self._array(np.asarray(value), is_in_model)
        is_kernel = isinstance(value, Parametrized)
        if is_kernel or (hasattr(value, "__dict__") and not callable(value) and (is_in_model or is_model(value))):
            state = self.written(value.__getstate__() or {}, not is_kernel)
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
    if sparse.issparse(value):
        return f"a {name} of {value.toarray().tolist()}"
    if hasattr(value, "columns"):
        return f"a {name} of {list(value.columns)}: {np.asarray(value).tolist()}"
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
        case "instance", kind, state:
            instance = object.__new__(kind)
            getattr(instance, "__setstate__", vars(instance).update)(state)
            return instance
        case "described", description, position, is_optional:
            if not (objects[description] or is_optional):
                raise ValueError(f"the saved kernel has {description}, which can't be saved and which this one lacks")
            return [None, *objects[description][: position + 1]][-1]
    return _RANGES[tag](*items) if tag in _RANGES else _COLLECTIONS[tag](items)
