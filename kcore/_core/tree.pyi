from collections.abc import Callable

import numpy as np

class Tree:
    points: np.ndarray
    def __init__(self, values: np.ndarray, slopes: np.ndarray, allowed_threads: Callable[[], int]) -> None: ...
