"""Progress bars, drawn by tqdm."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(is_shown: bool, total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
    """Yields the function that advances the bar."""
    if not is_shown:
        yield lambda count: None
        return
    try:
        from tqdm.auto import tqdm  # type: ignore[import-untyped,unused-ignore]
    except ImportError as error:
        raise ImportError("progress=True needs tqdm: pip install 'kcore[progress]'") from error
    with tqdm(total=total, unit=f" {unit}", unit_scale=(total or 0) > 100_000) as bar:
        yield bar.update
