"""Peak memory of one call, in a fresh process: an old heap has freed pages that would hide it."""

import pickle
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from scipy import sparse

RESET_PEAK = Path("/proc/self/clear_refs")
REPOSITORY = Path(__file__).parents[2]


@dataclass(frozen=True)
class Usage:
    """Bytes: the peak resident size less that before the call, and the result's own (0 unless an array)."""

    peak: int
    result: int


def peak_memory(function, *args):
    """Measure `function(*args)`. Both must pickle: a kernel, its method or a module-level function."""
    if not RESET_PEAK.exists():
        pytest.skip("measuring peak memory needs Linux's /proc")
    child = subprocess.run(
        [sys.executable, "-m", __name__],
        input=pickle.dumps((function, args), protocol=5),
        stdout=subprocess.PIPE,
        cwd=REPOSITORY,
        check=True,
    )
    return Usage(*map(int, child.stdout.split()[-2:]))


def _status_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1])


def _bytes_of(result):
    if sparse.issparse(result):
        return result.data.nbytes + result.indices.nbytes + result.indptr.nbytes
    return getattr(result, "nbytes", 0)


def _measure_here():
    function, args = pickle.load(sys.stdin.buffer)
    RESET_PEAK.write_text("5")  # Forgets the peak that imports and unpickling reached.
    before = _status_bytes("VmRSS")
    result = function(*args)
    print(_status_bytes("VmHWM") - before, _bytes_of(result))


if __name__ == "__main__":
    _measure_here()
