"""Settings and fixtures for the whole suite."""

import gc

import pytest
from hypothesis import HealthCheck, settings

from kcore._core import dispatch
from tests.support import scheduler
from tests.support.platforms import HAS_LONG_DOUBLE

# Seeded and without a database, so that every run sees the same examples.
settings.register_profile(
    "kcore",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("kcore")


def pytest_configure(config):
    if not HAS_LONG_DOUBLE:  # the exact values' type is then emulated, and raises flags even for the square root of 0
        config.addinivalue_line("filterwarnings", r"ignore:.* encountered in :RuntimeWarning:tests\.")


def pytest_sessionstart():
    gc.set_threshold(50_000)


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc):
    # As the last parameter it varies fastest, so each case finds its graphs and exact values still in the caches.
    is_given = any("instruction_set" in mark.args[0] for mark in metafunc.definition.iter_markers("parametrize"))
    if "instruction_set" in metafunc.fixturenames and not is_given:
        metafunc.parametrize("instruction_set", dispatch.available(), indirect=True)


def pytest_collection_finish():
    # The tests and the libraries are millions of objects, which every full collection would otherwise visit.
    gc.freeze()


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"instruction sets that this processor can test: {', '.join(dispatch.available())}")


@pytest.fixture
def openmp():
    """For a test that counts threads."""
    if not scheduler.has_openmp:
        pytest.skip("built without OpenMP")


@pytest.fixture
def instruction_set(request):
    """Run the test once on each instruction set that this processor has."""
    before = dispatch.current()
    dispatch.select(request.param)
    yield request.param
    dispatch.select(before)


@pytest.fixture
def expanding_early(monkeypatch):
    """Take distances from dot products even in matrices small enough to check in full.

    It gives a list, to which each leaf on dense rows that takes that route is added.
    """
    from kcore._run import expansion

    def choose(leaf, weights, x, y, dtype, original=expansion.choose_expansion):
        chosen = original(leaf, weights, x, y, dtype)
        if chosen is not None and not x.is_sparse:
            expanded.append(leaf)
        return chosen

    expanded = []
    monkeypatch.setattr(expansion, "_MIN_WORK", 10_000)
    monkeypatch.setattr(expansion, "choose_expansion", choose)
    return expanded
