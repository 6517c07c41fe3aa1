from collections.abc import Callable

from numpy import ndarray

def off_diagonal_times(matrix: ndarray, vectors: ndarray, allowed_threads: Callable[[], int]) -> ndarray: ...
