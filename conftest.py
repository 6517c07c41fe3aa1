import numpy as np
import pytest


@pytest.fixture(autouse=True, scope="session")
def _numpy_in_doctests(doctest_namespace: dict[str, object]) -> None:
    doctest_namespace["np"] = np
