from collections.abc import Callable

from numpy import ndarray
from scipy.sparse import csr_array

def add_product(matrix: csr_array, dense: ndarray, out: ndarray, allowed_threads: Callable[[], int]) -> None: ...
def write_factor_rows(rows: ndarray, neighbors: ndarray, *others: ndarray | Callable[[], int]) -> None: ...
