"""Hands each benchmark the `bench` fixture, and ends the run with the table."""

import pytest

from bench.harness.machine import describe_machine
from bench.harness.rows import Bench
from bench.harness.table import markdown

# Collecting doctests would import every optional peer, in every run.
collect_ignore = ["harness", "peers"]

ROWS = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption("--peer", default="", help="time only the peers whose name contains this text")
    parser.addoption("--seed", type=int, default=0, help="draws the shapes in the sweep of whole jobs")
    parser.addoption("--release", default="", help="a built checkout of an earlier release, to time beside this one")


@pytest.fixture
def bench(request):
    return Bench(request, request.config.stash.setdefault(ROWS, []))


def pytest_unconfigure(config):
    # Later than the terminal summary, so that the table is the last thing on the screen.
    if rows := config.stash.get(ROWS, None):
        print(f"\n{markdown(rows)}\n\n{describe_machine()}")
