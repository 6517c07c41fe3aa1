from collections.abc import Callable

import numpy as np

def needs_index(x: object, y: object) -> bool: ...

class Program:
    dtype: np.dtype
    cost_per_pair: float
    def __init__(self, steps: list, outputs: list[int], dtype: np.dtype, allowed_threads: Callable) -> None: ...
    def bind(self, steps: list, operands: list, shape: tuple[int, int], *options: object) -> Program: ...
