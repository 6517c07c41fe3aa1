from collections.abc import Callable

from numpy import ndarray

from kcore._core.engine import Program
from kcore._core.sparse import RowSink

class Tree:
    points: ndarray
    order: ndarray
    boxes: ndarray
    depth: int
    def __init__(
        self, values: ndarray, inverse_length_scales: ndarray, threads: Callable, splits_by_variance: bool = False, /
    ) -> None: ...

class NearestByTree:
    def __init__(self, distance: Program, x: Tree, y: Tree, keys: ndarray, *others: ndarray | bool | None) -> None: ...
    def search(self, nanoseconds: float) -> bool: ...

class TreeSearch(RowSink):
    def predict_nanoseconds(self) -> float: ...
