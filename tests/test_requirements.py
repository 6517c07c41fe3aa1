"""What the build and the declared versions assume of other libraries."""

import re
import runpy
import tomllib
from unittest import mock

from tests.support.manual import ROOT


def test_threadpoolctl_is_new_enough_to_find_the_blas_in_numpy_2s_wheels():
    """Those wheels call it libscipy_openblas, a name that threadpoolctl knows from 3.5."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for requirements in (settings["project"]["dependencies"], settings["dependency-groups"]["build"]):
        (least,) = re.findall(r"threadpoolctl>=([\d.]+)", " ".join(requirements))
        assert tuple(map(int, least.split("."))) >= (3, 5)


def test_every_module_asks_numpy_for_its_2_0_interface(monkeypatch):
    """The headers of NumPy 2.0 to 2.2 otherwise offer an older one, without PyDataMem_SetHandler."""
    monkeypatch.chdir(ROOT)
    with mock.patch("setuptools.setup"), mock.patch("Cython.Build.cythonize"):
        modules = runpy.run_path("setup.py")["modules"]
    assert {dict(module.define_macros).get("NPY_TARGET_VERSION") for module in modules} == {"NPY_2_0_API_VERSION"}
