from collections.abc import Callable
from typing import Any

import numpy as np

def survey(values: np.ndarray) -> tuple[float, float]: ...

class Program:
    dtype: np.dtype
    n_rows: int
    n_columns: int
    cost_per_pair: float
    saw_unusual: bool
    def on(self, x: np.ndarray, y: np.ndarray, least: float, most: float) -> Program: ...
    def __init__(
        self,
        nodes: list[Any],
        outputs: list[Any],
        n_rows: int,
        n_columns: int,
        dtype: np.dtype,
        allowed_threads: Callable[[], int],
    ) -> None: ...
