import numpy as np
import pytest

import kcore


@pytest.fixture(autouse=True, scope="session")
def _numpy_in_doctests(doctest_namespace: dict[str, object]) -> None:
    doctest_namespace["np"] = np
    doctest_namespace.update({name: getattr(kcore, name) for name in kcore.__all__})
