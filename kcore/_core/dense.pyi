import numpy as np

from kcore._core.program import Program

def write_dense(program: Program, matrices: list[np.ndarray], symmetric: bool) -> bool: ...
