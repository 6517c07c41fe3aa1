import numpy as np

from kcore._core.program import Program
from kcore._core.rows import RowSink

class Scan(RowSink):
    def __init__(
        self,
        program: Program,
        dtype: np.dtype,
        threshold: float,
        symmetric: bool,
        memory: int,
        gauge: Program,
        limit: float,
        is_box: bool,
    ) -> None: ...
