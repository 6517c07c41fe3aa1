import pytest

from tests.support.products import as_if_large


@pytest.fixture
def large():
    """Products take the routes of a large input."""
    with as_if_large():
        yield
