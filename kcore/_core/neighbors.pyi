import numpy as np

from kcore._core.program import Program
from kcore._core.rows import RowSink
from kcore._core.tree import Tree

class Neighbors(RowSink):
    def __init__(
        self,
        program: Program,
        dtype: np.dtype,
        threshold: float,
        x: Tree,
        y: Tree,
        gauge: Program,
        limit: float,
        is_box: bool,
        known: int,
    ) -> None: ...
    def predict_nanoseconds(self) -> float: ...
