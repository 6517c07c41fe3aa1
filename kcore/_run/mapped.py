"""Keeps a memory-mapped result out of the process's resident memory."""

import mmap
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds


def release(part: np.ndarray) -> None:
    """Leave the pages under a part of a memmap to the operating system, which writes them out in its own time."""
    # In copy-on-write mode the pages are the only copy.
    if not isinstance(part, np.memmap) or part.mode not in ("r+", "w+"):
        return
    mapping: Any = part
    while isinstance(mapping, np.ndarray):
        mapping = mapping.base
    if isinstance(mapping, mmap.mmap):
        origin = byte_bounds(np.frombuffer(mapping, np.uint8))[0]
        low, high = (address - origin for address in byte_bounds(part))
        low -= low % mmap.PAGESIZE
        mapping.madvise(mmap.MADV_DONTNEED, low, high - low)
