"""Without an optional dependency, kcore still imports, and the module that needs it names the extra to install."""

import pytest

from tests.support.process import run_python


@pytest.mark.parametrize(
    ("extra", "package", "library", "error"),
    [
        ("sklearn", "sklearn", "scikit-learn", "ModuleNotFoundError"),
        ("plot", "matplotlib", "matplotlib", "ModuleNotFoundError"),
        ("dask", "dask", "Dask", "ImportError"),
        ("torch", "torch", "PyTorch", "ImportError"),
    ],
)
def test_a_missing_dependency_names_the_extra(extra, package, library, error):
    code = f"""
        import sys
        sys.modules["{package}"] = None
        import kcore
        try:
            import kcore.{extra}
        except {error} as error:
            print(error)
    """
    assert run_python(code) == f"kcore.{extra} needs {library}: pip install 'kcore[{extra}]'"
