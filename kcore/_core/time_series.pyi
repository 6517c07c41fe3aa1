from collections.abc import Callable

from numpy import ndarray

class SelfAligned:
    def __init__(
        self, points: ndarray, starts: ndarray, gamma: float, band: int | None, allowed_threads: Callable[[], int]
    ) -> None: ...
    def against(
        self, other: SelfAligned, left: ndarray, right: ndarray, is_slope: bool, allowed_threads: Callable[[], int]
    ) -> ndarray: ...
