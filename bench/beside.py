"""Times every benchmark in this checkout and in another built one, in turns, and lists the ratios.

python -m bench.beside ../release [pytest arguments]
"""

import re
import statistics
import subprocess
import sys
from pathlib import Path

SECONDS = {"s": 1, "ms": 1e-3, "µs": 1e-6, "us": 1e-6}


def times(checkout, file, arguments):
    """kcore's time for each row, and for each case of a sweep."""
    command = [sys.executable, "-m", "pytest", file, "-qs", "--benchmark-quiet", "--peer=none", *arguments]
    printed = subprocess.run(command, cwd=checkout, capture_output=True, text=True).stdout
    rows = re.findall(r"^\| (?!.*; worst is)([^|]*) \| (?:\| +\| )?([\d,.]+) (s|ms|µs)\b", printed, re.M)
    cases = re.findall(r"^\.*(.*): ([\d,]+) (us), ", printed, re.M)
    return {name: float(number.replace(",", "")) * SECONDS[unit] for name, number, unit in rows + cases}


def main(other, *arguments):
    ratios = []
    for file in sorted(str(path) for path in Path("bench").glob("test_*.py") if (other / path).exists()):
        theirs, ours = times(other, file, arguments), times(".", file, arguments)
        for name in [name for name in ours if name in theirs]:
            ratios.append(ours[name] / theirs[name])
            print(f"{ratios[-1]:.2f}  {ours[name]:.3g} s against {theirs[name]:.3g} s  {name}", flush=True)
    low, *_, high = statistics.quantiles(ratios, n=20)
    print(f"{len(ratios)} times: median {statistics.median(ratios):.2f}, 90% from {low:.2f} to {high:.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
