import numpy as np

from kcore._core.program import Program
from kcore._core.rows import RowSink

class Scan(RowSink):
    def __init__(self, program: Program, dtype: np.dtype, threshold: float, memory: int) -> None: ...
