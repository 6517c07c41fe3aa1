from collections.abc import Callable

from numpy import ndarray

TIGHTER_ROUNDS: int

def tighter(tol: float, spread: float, violation: float) -> float: ...
def intercept_from(free_sum: float, n_free: int, max_up: float, min_low: float) -> float: ...
def weighted_sum(matrix: ndarray, rows: ndarray, columns: ndarray, weights: ndarray, threads: Callable) -> ndarray: ...

class Cancellation:
    def cancel(self) -> None: ...

class Subproblem:
    rounding_error: float
    def __init__(
        self, square: ndarray, stored: tuple | None, variables: ndarray, epsilon: float, size: float, shrinks: bool
    ) -> None: ...
    def solve(
        self, tolerance: float, max_steps: int, cancellation: Cancellation, threads: Callable, /
    ) -> tuple[int, ndarray, ndarray]: ...

class SmallProblems:
    is_solved: ndarray
    n_steps: ndarray
    violations: ndarray
    intercepts: ndarray
    def __init__(
        self, starts: ndarray, variables: ndarray, targets: ndarray, epsilon: float, tol: float, max_steps: int
    ) -> None: ...
    def solve(self, chosen: ndarray, matrix: ndarray, places: ndarray, room: ndarray, threads: Callable) -> None: ...

def swap_variables_per_share(count: int) -> int: ...
