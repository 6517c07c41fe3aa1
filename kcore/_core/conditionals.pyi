from collections.abc import Callable

from numpy import ndarray

from kcore._core.engine import Program

class Conditioning:
    weights: ndarray
    means: ndarray
    variances: ndarray
    information: ndarray
    redundant: ndarray
    def __init__(
        self, neighbors: ndarray, with_own: ndarray, *others: tuple[ndarray, ...] | ndarray | bool | None
    ) -> None: ...
    def run_program(self, program: Program) -> bool: ...
    def run_values(self, values: ndarray, allowed_threads: Callable[[], int]) -> None: ...
