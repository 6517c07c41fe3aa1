"""Checks the kcore that this interpreter has installed: the README's first example, the tuned path and the type stubs.

With --repaired, it also checks that there is no compiler, and that OpenMP comes from the wheel.
"""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
from numpy._core._multiarray_umath import __cpu_features__
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_info

import kcore as kc
from kcore._core import dispatch, scheduler

README = Path(__file__).parents[1] / "README.md"
PACKAGE = Path(kc.__file__).parent


def best_instruction_set() -> str:
    """By NumPy's account of the processor, which is independent of kcore's."""
    flags = {name.lower() for name, is_there in __cpu_features__.items() if is_there}
    if flags >= {"avx512f", "avx512dq", "avx512vl", "avx512bw"}:
        return "avx512"
    return "avx2" if flags >= {"avx2", "fma3"} else "baseline"


def check_example() -> None:
    names: dict = {}
    exec(re.findall(r"```python\n(.*?)```", README.read_text(encoding="utf-8"), re.S)[0], names)
    X, K, S = names["X"], names["K"], names["S"]
    distances = cdist(X, X)
    np.testing.assert_allclose(K, np.exp(-0.5 * distances**2), rtol=0, atol=1e-12)
    np.testing.assert_array_equal(S.toarray() > 0, distances < 0.1)
    np.testing.assert_array_equal(names["nearest"], distances.argsort(axis=1)[:, 1:6])


def check_tuned() -> None:
    assert dispatch.current() == best_instruction_set(), f"runs on {dispatch.current()}"
    assert scheduler.has_openmp, "built without OpenMP"


def check_files() -> None:
    assert PACKAGE.is_relative_to(sys.prefix), f"imported from {PACKAGE}, outside the environment"
    assert (PACKAGE / "py.typed").exists(), "py.typed is missing"
    compiled = {path.name.partition(".")[0] for path in PACKAGE.glob("_core/[a-z]*") if path.suffix in (".so", ".pyd")}
    stubs = {path.stem for path in PACKAGE.glob("_core/*.pyi")}
    assert compiled and compiled == stubs, f"modules and stubs differ: {compiled ^ stubs}"


def check_self_contained() -> None:
    assert not any(map(shutil.which, ["cc", "gcc", "clang"])), "a compiler is on the path"
    (openmp,) = (Path(each["filepath"]) for each in threadpool_info() if each["user_api"] == "openmp")
    assert openmp.is_relative_to(PACKAGE.resolve()) or openmp.parent.name == "kcore.libs", f"OpenMP comes from {openmp}"


if __name__ == "__main__":
    kc.show_config()
    check_files()
    check_tuned()
    check_example()
    if "--repaired" in sys.argv:
        check_self_contained()
