"""Gram matrices and their products on Dask, with any of its schedulers. Install with `pip install 'kcore[dask]'`."""

try:
    import dask.array  # noqa: F401
except ImportError as error:
    raise ImportError("kcore.dask needs Dask: pip install 'kcore[dask]'") from error

from kcore.dask._array import gram
from kcore.dask._operator import operator

__all__ = ["gram", "operator"]
