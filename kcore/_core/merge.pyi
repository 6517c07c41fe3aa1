from typing import Any

import numpy as np

from kcore._core.program import Program
from kcore._core.rows import RowSink

class Merge(RowSink):
    def __init__(
        self,
        program: Program,
        dtype: np.dtype,
        threshold: float,
        sources: list[Any],
        n_candidates: float,
        known: int,
    ) -> None: ...

def runs_within(x: np.ndarray, x_order: np.ndarray, y: np.ndarray, radius: float) -> np.ndarray: ...
