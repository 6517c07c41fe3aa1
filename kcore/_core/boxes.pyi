from collections.abc import Callable
from enum import IntEnum
from typing import Any

from numpy import ndarray

_Lists = tuple[ndarray, ndarray, ndarray]

class Kind(IntEnum):
    FAR = ...
    SPLIT = ...
    NEAR = ...
    DROPPED = ...

def split_boxes(
    points: ndarray,
    order: ndarray,
    firsts: ndarray,
    counts: ndarray,
    centers: ndarray,
    allowed_threads: Callable[[], int],
) -> ndarray: ...

class ChildPairs:
    def __init__(self, x: Any, y: Any, parents: _Lists, table: ndarray, allowed_threads: Callable[[], int]) -> None: ...
    def tally(self, kinds: ndarray, thresholds: ndarray) -> ndarray: ...
    def listed(self) -> tuple[list[_Lists], ndarray]: ...
