"""The Windows wheel under Wine, beside the build for Linux on the same machine.

It needs what `KCORE_WORK=folder make test-platform PLATFORM=windows` leaves in that folder.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from bench.harness.targets import NO_TARGET, at_most

WORK = Path(os.environ.get("KCORE_WORK", ""), "windows").resolve()
ROOT = Path(__file__).parents[1]
IN_WINE = 'work=$0 python=$1; source scripts/wine.sh; cd "$work/kcore"; in_wine "$windows/python.exe" "${@:2}"'
PROGRAM = """
import time, numpy as np, kcore as kc
from kcore._core.memory import forget_spare
from kcore.sklearn import SVC
from sklearn.datasets import make_classification
random = np.random.default_rng(0)
{setup}
times = []
for _ in range(7):
    forget_spare()
    time.sleep(0.1)
    start = time.perf_counter()
    result = {job}
    times.append(time.perf_counter() - start)
    total = abs(result).sum()
    del result
print(min(times), total)
"""
JOBS = {
    "RBF matrix, 4,000 x 4,000 x 16": ("X, Y = random.normal(size=(2, 4000, 16))", "kc.RBF(1 / 16)(X, Y)"),
    "The same, into an existing `out`": (
        "X, Y = random.normal(size=(2, 4000, 16)); out = np.ones((4000, 4000))",
        "kc.RBF(1 / 16)(X, Y, out=out)",
    ),
    "CSR, Wendland, 1,000,000 x 3": ("X = random.random((1_000_000, 3))", "kc.Wendland(0.0193).sparse(X).data"),
    "`SVC.fit`, 20,000 x 20": ("X, y = make_classification(20_000, random_state=0)", "SVC().fit(X, y).dual_coef_"),
}


def seconds_and_total(command):
    return [float(word) for word in subprocess.check_output(command, cwd=ROOT, text=True).split()]


@pytest.mark.skipif(not (WORK / "python/ready").exists(), reason="needs a build for Windows in $KCORE_WORK")
@pytest.mark.parametrize("name", JOBS)
def test_under_wine(bench, name):
    setup, job = JOBS[name]
    arguments = [sys.executable, "-c", PROGRAM.format(setup=setup, job=job)]
    commands = {
        "Wine": ["bash", "-c", IN_WINE, WORK, *arguments],
        "Linux": arguments,
        # Windows gives a program no huge pages, so it takes a fault for every 4 KB of a new result.
        "Linux without huge pages": ["env", "NUMPY_MADVISE_HUGEPAGE=0", *arguments],
    }
    turns = [{system: seconds_and_total(command) for system, command in commands.items()} for _ in range(3)]
    (wine, total), *others = (min(turn[system] for turn in turns) for system in commands)
    for system, (seconds, expected) in zip(list(commands)[1:], others, strict=True):
        assert total == pytest.approx(expected, rel=1e-4)
        case = f"{name}: {1e3 * wine:.0f} ms under Wine, over {1e3 * seconds:.0f} ms on {system}"
        bench.figure(case, wine / seconds, at_most(1.5, aim=1.1) if system == "Linux" else NO_TARGET)
