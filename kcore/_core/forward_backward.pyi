import numpy as np

class Chain:
    def __init__(
        self, start: np.ndarray, transitions: np.ndarray, emissions: np.ndarray, logs: bool = False
    ) -> None: ...
    def expect(self, symbols: np.ndarray, first: np.ndarray, moves: np.ndarray, counts: np.ndarray) -> int: ...
