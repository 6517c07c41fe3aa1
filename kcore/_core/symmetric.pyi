from collections.abc import Callable

from numpy import ndarray

def rows_times_lower(matrix: ndarray, vectors: ndarray, allowed_threads: Callable[[], int]) -> ndarray: ...
