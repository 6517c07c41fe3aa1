import numpy as np

from kcore._core.program import Program

def multiply(program: Program, factors: np.ndarray, symmetric: bool) -> np.ndarray: ...
