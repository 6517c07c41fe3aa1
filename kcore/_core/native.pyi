from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

selected_loops: dict[str, ModuleType]
compiler: str
instruction_sets: list[str]
has_openmp: bool
few_rows: int
max_degree: int
max_length: int
max_sorted: int
most_lanes: int
least_pivot: float

def threads_used() -> int: ...
def openmp_limit() -> int: ...
def bound_processors() -> int: ...
def recycled_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray: ...
def is_canonical(indptr: np.ndarray, indices: np.ndarray, n_columns: int) -> bool: ...
def survey(values: np.ndarray, allowed_threads: Callable[[], int] | None = None) -> tuple[float, float]: ...

class Program:
    dtype: np.dtype
    cost_per_pair: float
    is_thin: bool
    def __init__(
        self, steps: list[Any], outputs: list[int], dtype: np.dtype, allowed_threads: Callable[[], int]
    ) -> None: ...
    def bind(self, operands: list[Any], n_rows: int, n_columns: int, symmetric: bool, expansion: Any) -> Program: ...

def is_narrow(n_rows: int, n_columns: int) -> bool: ...
def write_dense(program: Program, matrices: list[np.ndarray]) -> bool: ...
def write_unchecked(
    template: Program, x: np.ndarray, y: np.ndarray, least: float, most: float, out: np.ndarray
) -> bool: ...
def multiply(program: Program, factor: np.ndarray) -> np.ndarray: ...
def add_up(program: Program, leaves: list[int]) -> tuple[np.ndarray, np.ndarray]: ...
def write_pairs(program: Program, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> bool: ...
def write_features(program: Program, leaf: int, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> bool: ...
def offer_all(
    program: Program,
    keys: np.ndarray,
    indices: np.ndarray,
    worst: np.ndarray,
    top: int,
    left: int,
    is_transposed: bool,
    skips_own: bool,
    limits: np.ndarray | None,
    slack: float,
) -> bool: ...
def close_gaps(array: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> None: ...
def runs_within(x: np.ndarray, x_order: np.ndarray, y: np.ndarray, radius: float) -> np.ndarray: ...

class Tree:
    points: np.ndarray
    def __init__(
        self,
        values: np.ndarray,
        slopes: np.ndarray,
        allowed_threads: Callable[[], int],
        splits_by_variance: bool = False,
    ) -> None: ...

class NearestByTree:
    def __init__(
        self,
        distance: Program,
        x: Tree,
        y: Tree,
        keys: np.ndarray,
        indices: np.ndarray,
        skips_own: bool,
        limits: np.ndarray | None,
    ) -> None: ...
    def search(self, nanoseconds: float) -> bool: ...

class Conditioning:
    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    information: np.ndarray
    redundant: np.ndarray
    def __init__(
        self,
        neighbors: np.ndarray,
        with_own: np.ndarray,
        own_diagonal: np.ndarray,
        diagonal: np.ndarray,
        data: np.ndarray,
        own_terms: np.ndarray,
        terms: np.ndarray,
        keeps_weights: bool,
    ) -> None: ...
    def run_program(self, program: Program) -> bool: ...
    def run_values(self, values: np.ndarray, allowed_threads: Callable[[], int]) -> None: ...

class RowSink:
    def __init__(self, program: Program, dtype: np.dtype, threshold: float, *search: Any) -> None: ...
    def count(self, exactly: bool) -> np.ndarray: ...
    def fill(self, cursors: np.ndarray, data: np.ndarray, indices: np.ndarray) -> bool: ...
    def multiply(self, factor: np.ndarray, product: np.ndarray) -> bool: ...

class Scan(RowSink): ...
class Merge(RowSink): ...

class Neighbors(RowSink):
    def predict_nanoseconds(self) -> float: ...

class Chain:
    def __init__(self, start: np.ndarray, transitions: np.ndarray, emissions: np.ndarray) -> None: ...
    def expect(self, symbols: np.ndarray, first: np.ndarray, moves: np.ndarray, counts: np.ndarray) -> int: ...

def gap_weighted_counts(
    codes: np.ndarray,
    starts: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    length: int,
    decay: float,
    dtype: type,
    allowed_threads: Callable[[], int],
) -> np.ndarray: ...

class Cancellation:
    def cancel(self) -> None: ...

class Subproblem:
    rounding_error: float
    def __init__(
        self, matrix: np.ndarray, variables: np.ndarray, epsilon: float, total_size: float, shrinks: bool
    ) -> None: ...
    def solve(
        self, tolerance: float, most_steps: int, cancellation: Cancellation
    ) -> tuple[int, np.ndarray, np.ndarray]: ...

class Selection:
    def __init__(
        self, matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray, allowed_threads: Callable[[], int]
    ) -> None: ...
    def copy_to(self, out: np.ndarray) -> None: ...
    def weighted_sum(self, weights: np.ndarray) -> np.ndarray: ...
