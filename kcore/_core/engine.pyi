from collections.abc import Callable
from typing import Any

import numpy as np

class Program:
    dtype: np.dtype
    cost_per_pair: float
    def __init__(self, steps: list, outputs: list[int], dtype: np.dtype, allowed_threads: Callable) -> None: ...
    def bind(self, operands: list, n_rows: int, n_columns: int, symmetric: bool, expansion: Any) -> Program: ...
