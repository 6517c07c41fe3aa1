import numpy as np

from kcore._core.program import Program

def write_pairs(program: Program, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> bool: ...
