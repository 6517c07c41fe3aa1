"""Runs the installed scikit-learn's own tests of its pairwise functions on kcore's. It is a pytest plugin too."""

import functools
import inspect
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from sklearn.metrics import pairwise as theirs

from kcore import pairwise as ours

_MARK = "kcore's outcomes: "
_outcomes, _calls = [], []


class Outcome(NamedTuple):
    test: str
    passed: bool
    #: Some of the tests are about scikit-learn's private helpers, and never reach kcore.
    calls_kcore: bool


def run():
    """The outcome of each test that isn't skipped."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-p", __name__, "-p", "no:cacheprovider"]
    command += ["--pyargs", "sklearn.metrics.tests.test_pairwise"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    with tempfile.TemporaryDirectory() as folder:  # away from kcore's own settings for pytest
        output = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert _MARK in output.stdout, output.stdout + output.stderr
    return [Outcome(*each) for each in json.loads(output.stdout.partition(_MARK)[2].splitlines()[0])]


def _counted(function):
    @functools.wraps(function)
    def call(*args, **kwargs):
        _calls.append(function)
        return function(*args, **kwargs)

    return call


def pytest_configure():
    replacements = {name: _counted(getattr(ours, name)) for name in ours.__all__ if hasattr(theirs, name)}
    for table in (theirs.PAIRED_DISTANCES, theirs.PAIRWISE_DISTANCE_FUNCTIONS, theirs.PAIRWISE_KERNEL_FUNCTIONS):
        table.update({key: replacements[each.__name__] for key, each in table.items() if inspect.isfunction(each)})
    vars(theirs).update(replacements)


def pytest_runtest_logreport(report):
    if report.when == "setup":
        _calls.clear()
    if report.failed or (report.when == "call" and report.passed):
        _outcomes.append(Outcome(report.nodeid.partition("::")[2], report.passed, bool(_calls)))


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(_MARK + json.dumps(_outcomes))
