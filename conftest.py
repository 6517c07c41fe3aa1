import inspect

import numpy as np
import pytest

import kcore


def pytest_collectstart(collector: pytest.Collector) -> None:
    """List the methods of public classes for doctest, which skips those whose `__module__` isn't their class's."""
    if isinstance(collector, pytest.Module) and collector.nodeid in ("kcore/__init__.py", "kcore/sklearn/__init__.py"):
        collector.obj.__test__ = {
            f"{cls.__name__}.{name}": method
            for _, cls in inspect.getmembers(collector.obj, inspect.isclass)
            for name, method in vars(cls).items()
            if inspect.isroutine(method)
        }


@pytest.fixture(autouse=True, scope="session")
def _numpy_in_doctests(doctest_namespace: dict[str, object]) -> None:
    doctest_namespace["np"] = np
    doctest_namespace.update({name: getattr(kcore, name) for name in kcore.__all__})
