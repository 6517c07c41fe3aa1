from collections.abc import Callable, Iterable
from typing import Any

from numpy import ndarray

from kcore._core.engine import Program

class Translations:
    def __init__(self, factors: Iterable[tuple[ndarray, ...] | None], count: int) -> None: ...

def expand(is_upward: bool, points: ndarray, *others: ndarray | Callable[[], int]) -> None: ...
def translate(
    translations: Translations,
    pairs: tuple[ndarray, ndarray, ndarray],
    inputs: ndarray | None,
    outputs: ndarray,
    allowed_threads: Callable[[], int],
) -> None: ...
def add_near_sums(profile: Program, scales: ndarray, divides: bool, *others: Any) -> None: ...
