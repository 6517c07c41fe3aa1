"""The dicts that hold a graph's kernels, and the names of those kernels in get_params."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any

from kcore._kernel.parameters import Parameter
from kcore._kernel.parametrized import as_parts
from kcore.kernels.base import Kernel
from kcore.kernels.paths.graph import is_networkx, read_networkx

_WORDS = re.compile(r"[A-Za-z0-9]+(_[A-Za-z0-9]+)*")


class Vertex(Parameter):
    def check(self, subject: str, value: Any) -> None:
        if not isinstance(value, Hashable):
            raise TypeError(f"{subject} must be one vertex, not {value!r}")


class Carried(Parameter):
    """A dict whose values are kernels or labels. The kernels are stored as copies."""

    def check(self, subject: str, value: Any) -> None:
        if not isinstance(value, Mapping):
            raise TypeError(f"{subject} must be a dict, not {value!r}")
        for key, item in value.items():
            self.check_item(subject, key, item)

    def check_item(self, subject: str, key: Any, item: Any) -> None:
        if not isinstance(item, Hashable):
            raise TypeError(f"{subject} must hold kernels or labels, but {key!r} has {item!r}")

    def __set__(self, kernel: Any, value: Any) -> None:
        super().__set__(kernel, value)
        if value is not None:
            held = {key: item for key, item in value.items() if isinstance(item, Kernel)}
            kernel.__dict__[self.name] = {**value, **dict(zip(held, as_parts(self.name, held.values()), strict=True))}


class Labels(Carried):
    def check_item(self, subject: str, key: Any, item: Any) -> None:
        if not isinstance(item, Kernel):
            raise TypeError(f"{subject} must hold kernels, but {key!r} has {item!r}")


class Edges(Carried):
    def check_item(self, subject: str, key: Any, item: Any) -> None:
        super().check_item(subject, key, item)
        if not isinstance(key, tuple) or len(key) != 2:
            raise TypeError(f"{subject} must have pairs (u, v) as keys, not {key!r}")
        if key[0] == key[1]:
            raise ValueError(f"{subject} has a self-loop at {key[0]!r}; route the cycle through a second vertex")

    def __set__(self, kernel: Any, value: Any) -> None:
        if is_networkx(value):
            value, vertices = read_networkx(value)
            kernel.vertices = vertices or None
        super().__set__(kernel, value)


def part_names(prefix: str, keys: list[tuple[Hashable, ...]]) -> list[str]:
    """Return names such as edge_a_b. A key that isn't plain words, or isn't unique as text, is numbered: edge3."""
    spelled = ["_".join(map(str, key)) for key in keys]
    counts = Counter(spelled)
    return [
        f"{prefix}_{words}" if counts[words] == 1 and _WORDS.fullmatch(words) else f"{prefix}{position}"
        for position, words in enumerate(spelled)
    ]
