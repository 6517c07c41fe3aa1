"""Without an optional dependency, kcore still imports, and the module that needs it names the extra to install."""

from tests.support.process import run_python


def test_a_missing_dependency_names_the_extra():
    printed = run_python("""
        import importlib, sys
        sys.modules.update(sklearn=None, matplotlib=None, dask=None, torch=None)
        import kcore
        for extra in "sklearn", "plot", "dask", "torch":
            try:
                importlib.import_module(f"kcore.{extra}")
            except ImportError as error:
                print(f"{type(error).__name__}: {error}")
    """)
    assert printed.splitlines() == [
        "ModuleNotFoundError: kcore.sklearn needs scikit-learn: pip install 'kcore[sklearn]'",
        "ModuleNotFoundError: kcore.plot needs matplotlib: pip install 'kcore[plot]'",
        "ImportError: kcore.dask needs Dask: pip install 'kcore[dask]'",
        "ImportError: kcore.torch needs PyTorch: pip install 'kcore[torch]'",
    ]


def test_importing_everything_leaves_scipy_alone():
    names = {}
    exec("import scipy; from kcore import *", names)
    assert names["scipy"].__name__ == "scipy"
