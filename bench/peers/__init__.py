"""What kcore's users would otherwise run, each written as well as its own library allows."""

import importlib
import importlib.util
import warnings

import pytest


def installed(bench, libraries, kernel, *args):
    """The peers for `kernel` from each installed library, compiled and ready to time; skips if none."""
    libraries = list(filter(bench.wants, libraries))  # Before importing and compiling, which are slow.
    peers = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Their deprecations are not errors of ours.
        for library in filter(importlib.util.find_spec, libraries):
            peers |= getattr(importlib.import_module(f"{__name__}.with_{library}"), kernel)(*args)
    if libraries and not peers:
        pytest.skip(f"needs one of {', '.join(libraries)}")
    return peers
