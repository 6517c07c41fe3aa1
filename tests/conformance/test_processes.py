"""Promise 6 for every sink: Ctrl-C, forks, and calls that leave nothing behind.

Each test takes all the sinks through one new process, since starting one costs more than most of the calls.
"""

import json
import os
import sys

import pytest

from tests.support.process import run_python
from tests.support.sinks import SINKS

SANITIZER_OPTIONS = os.environ.get("ASAN_OPTIONS", "")


def report_of(code, **options):
    """The dict that the code prints, which has an entry for each sink."""
    report = json.loads(run_python(code, **options))
    assert report.keys() >= SINKS.keys()
    return report


def test_ctrl_c_answers_at_once_and_leaves_each_sink_usable():
    delays = report_of("""
        import json
        import numpy as np, kcore as kc
        from tests.support.process import seconds_to_answer_ctrl_c
        from tests.support.sinks import SINKS

        X = np.random.default_rng(0).random((8000, 1500))  # each call would take many seconds
        small, delays = X[:50, :5], {}
        long_sum = kc.Sum(*map(kc.ANOVA, range(1, 400)))
        for name, sink in SINKS.items():
            before = sink(small)
            with kc.threads(2):
                delays[name] = seconds_to_answer_ctrl_c(lambda: sink(X, long_sum) if name == "pairs" else sink(X), 0.4)
            assert np.array_equal(sink(small), before), name
        with kc.threads(1):
            delays["one thread"] = seconds_to_answer_ctrl_c(lambda: SINKS["dense"](X), 0.4)
        print(json.dumps(delays))
    """)
    if not SANITIZER_OPTIONS:  # under which every piece of work takes many times as long
        assert {name: delay for name, delay in delays.items() if delay >= 0.3} == {}


def test_a_forked_child_and_its_parent_both_go_on():
    statuses = report_of("""
        import json, os, signal
        import numpy as np, kcore as kc
        from tests.support.sinks import SINKS, run_on_enough_for_threads as run

        kc.set_num_threads(2)
        statuses = {}
        for name in SINKS:
            before, n_threads = run(name)
            assert n_threads == kc.get_num_threads(), name
            child = os.fork()
            if child == 0:
                signal.alarm(20)  # a child that hangs must not outlive the test
                os._exit(0 if np.array_equal(run(name)[0], before) else 1)
            statuses[name] = os.waitpid(child, 0)[1]
            assert np.array_equal(run(name)[0], before), name
        print(json.dumps(statuses))
    """)
    assert statuses == dict.fromkeys(SINKS, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "calls", [10_000 // len(SINKS) + 1, pytest.param(10_000, marks=pytest.mark.large)], ids=["in all", "of each sink"]
)
def test_ten_thousand_calls_do_not_grow_the_process(calls):
    code = f"""
        import gc, json, resource, sys
        from pathlib import Path
        import numpy as np
        from tests.support.sinks import SINKS

        X = np.random.default_rng(0).random((8, 3))

        def size_after(sink, calls):
            for _ in range(calls):
                sink(X)
            gc.collect()
            sys._clear_type_cache()
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            return np.array([pages * resource.getpagesize(), sys.getallocatedblocks()])

        gc.freeze()
        growth = {{name: -size_after(sink, 30) + size_after(sink, {calls}) for name, sink in SINKS.items()}}
        print(json.dumps({{name: sizes.tolist() for name, sizes in growth.items()}}))
    """
    no_quarantine = f"{SANITIZER_OPTIONS}:quarantine_size_mb=0"  # or AddressSanitizer would hold on to freed memory
    for name, (n_bytes, n_objects) in report_of(code, timeout=600, ASAN_OPTIONS=no_quarantine).items():
        assert n_bytes < 1_000_000, name
        assert n_objects < calls / 2, name  # which shows even one small object a call
