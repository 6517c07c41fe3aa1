from collections.abc import Callable

from numpy import ndarray

from kcore._core.search import Tree

class TreeSums:
    def __init__(self, tree: Tree, weights: ndarray, shape: str, norm: str, bandwidth: float) -> None: ...
    def logarithms(
        self, queries: Tree, rtol: float, log_atol: float, with_series: bool, threads: Callable
    ) -> ndarray: ...
