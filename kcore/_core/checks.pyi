from collections.abc import Callable
from enum import IntEnum

from numpy import ndarray

class Order(IntEnum):
    UNKNOWN = 0
    DISTINCT = 1
    SORTED = 2

def column_order(matrix: object, allowed_threads: Callable[[], int]) -> Order: ...
def survey(values: ndarray, allowed_threads: Callable[[], int] | None = None) -> tuple[float, float]: ...
