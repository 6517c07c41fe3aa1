"""Promise 6 for every sink: Ctrl-C, forks, and calls that leave nothing behind.

Each test takes all the sinks through one new process, since starting one costs more than most of the calls.
"""

import json
import os

import pytest

from tests.support.forked import run_forked
from tests.support.platforms import needs_fork, needs_proc
from tests.support.process import run_python
from tests.support.sinks import SINKS

SANITIZER_OPTIONS = os.environ.get("ASAN_OPTIONS", "")


def report_of(code, but=frozenset(), **options):
    """The dict that the code prints, which has an entry for each sink."""
    report = json.loads(run_python(code, **options))
    assert report.keys() >= SINKS.keys() - but
    return report


def test_ctrl_c_abandons_the_work_and_leaves_each_sink_usable():
    """How soon it answers is measured in bench/test_interrupts.py."""
    left = report_of(
        """
        import json
        import numpy as np, kcore as kc
        from tests.support.process import interrupt
        from tests.support.sinks import SINKS, long_call

        small, left = np.random.default_rng(0).random((50, 5)), {}
        for name in SINKS.keys() - {"forward-backward"}:
            before = SINKS[name](small)
            for count in 2, 1:  # only one thread's count is certain: a second may finish the job meanwhile
                with kc.threads(count):
                    left[name] = interrupt(long_call(name, n_features=400))
                assert np.array_equal(SINKS[name](small), before), name
        print(json.dumps(left))
    """,
        but={"forward-backward"},
    )
    assert min(left.values()) >= 2, left


def test_ctrl_c_is_heard_inside_one_long_sequence_of_a_markov_model():
    """This loop has no tasks. Its counts are written as it goes back along the sequence, so a handler can see them."""
    run_forked("""
        import numpy as np
        from kcore._core.sequences import Chain
        from tests.support.process import pressing_ctrl_c
        from tests.support.sinks import MARKOV

        first, moves, counts = (np.zeros_like(each) for each in MARKOV.values())
        symbols, seen = np.zeros(1_500_000, np.intp), set()
        with pressing_ctrl_c(lambda *_: seen.add(round(moves.sum()))):
            Chain(*MARKOV.values()).expect(symbols, first, moves, counts)
        assert seen - {0, len(symbols) - 1}, seen
    """)


def test_signal_handlers_and_their_threads_keep_subnormal_numbers():
    quotients = run_forked("""
        import signal, sys
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np, kcore as kc
        from tests.support.process import pressing_ctrl_c

        X, out = np.random.default_rng(0).random((8000, 1500)), np.zeros((8000, 8000))

        def halve():
            return sys.float_info.min / 2

        def handler(*_):
            if out[0, 0]:  # the core has begun to write
                signal.signal(signal.SIGINT, lambda *_: None)
                with ThreadPoolExecutor(1) as executor:
                    quotients.extend([halve(), executor.submit(halve).result()])
                raise KeyboardInterrupt

        quotients = []
        try:
            with pressing_ctrl_c(handler):
                kc.ANOVA()(X, out=out)
        except KeyboardInterrupt:
            assert not out[-1, -1]
            print(*quotients)
    """)
    assert list(map(float, quotients.split())) == [2.0**-1023] * 2


@needs_fork
@pytest.mark.parametrize("paused_in", ["kcore._run.products.all_tiles.multiply", "kcore._prepare.support.sample_pairs"])
def test_a_child_can_use_an_operator_that_another_thread_was_using(paused_in):
    run_forked(f"""
        import os, pkgutil, signal, threading
        from unittest import mock
        import numpy as np, kcore as kc

        X, v = np.arange(6.0)[:, None], np.ones(6)
        kernel = kc.Linear() if {paused_in!r}.endswith("multiply") else kc.Custom(np.inner) * kc.Wendland(1e9)
        operator, original = kernel.operator(X), pkgutil.resolve_name({paused_in!r})
        inside, forked = threading.Event(), threading.Event()

        def pause(*arguments):
            if threading.current_thread() is not threading.main_thread():
                inside.set()
                forked.wait()
            return original(*arguments)

        with mock.patch({paused_in!r}, pause):
            threading.Thread(target=operator.matvec, args=[v]).start()
            inside.wait()
            child = os.fork()
            if child == 0:
                signal.alarm(20)  # a child that hangs must not outlive the test
                os._exit(0 if np.allclose(operator @ v, X @ X.T @ v) else 1)
            forked.set()
        assert os.waitpid(child, 0)[1] == 0
    """)


@needs_fork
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


@needs_proc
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
        gc.set_threshold(700)  # the usual one, or garbage that awaits collection would pass for growth
        growth = {{name: -size_after(sink, 30) + size_after(sink, {calls}) for name, sink in SINKS.items()}}
        print(json.dumps({{name: sizes.tolist() for name, sizes in growth.items()}}))
    """
    no_quarantine = f"{SANITIZER_OPTIONS}:quarantine_size_mb=0"  # or AddressSanitizer would hold on to freed memory
    for name, (n_bytes, n_objects) in report_of(code, timeout=600, ASAN_OPTIONS=no_quarantine).items():
        assert n_bytes < 1_000_000, name
        assert n_objects < calls / 2, name  # which shows even one small object a call
