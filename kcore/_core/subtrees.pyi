from numpy import ndarray

def swap_multiplier(value: int) -> int: ...

class Subtrees:
    n_labels: int
    def __init__(self, n_labels: int, iterations: int, n_vertices: int, n_edges: int) -> None: ...
    def relabel(
        self, labels: ndarray, starts: ndarray, edge_starts: ndarray, targets: ndarray, adds: bool
    ) -> ndarray: ...
