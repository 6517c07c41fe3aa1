import numpy as np

from kcore._core.program import Program

def contract_outputs(program: Program, symmetric: bool) -> np.ndarray: ...
