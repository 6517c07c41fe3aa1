from collections.abc import Callable

import numpy as np

max_length: int

def gap_weighted_counts(
    codes: np.ndarray,
    starts: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    length: int,
    decay: float,
    dtype: type,
    allowed_threads: Callable[[], int],
) -> np.ndarray: ...
