from typing import Any

from numpy import ndarray

max_length: int

def gap_weighted_counts(codes: ndarray, starts: ndarray, left: ndarray, right: ndarray, *options: Any) -> ndarray: ...

class Chain:
    def __init__(self, start: ndarray, transitions: ndarray, emissions: ndarray) -> None: ...
    def expect(self, symbols: ndarray, first: ndarray, moves: ndarray, counts: ndarray) -> int: ...
