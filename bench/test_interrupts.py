"""How long each sink takes to answer Ctrl-C."""

import gc
import os
import signal
import threading
import time

import pytest

from bench.harness.targets import at_most
from tests.support.sinks import SINKS, long_call


def seconds_to_answer(call):
    sent = []

    def press():
        sent.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs inherit "ignore"
    # JAX adds a callback to the garbage collector, and Python ignores an interrupt that arrives inside one.
    callbacks, gc.callbacks[:] = gc.callbacks[:], []
    gc.collect()
    threading.Timer(0.4, press).start()
    with pytest.raises(KeyboardInterrupt):
        call()
    gc.callbacks[:] = callbacks
    return time.monotonic() - sent[0]


def test_ctrl_c(bench):
    slowest = max(seconds_to_answer(long_call(name)) for name in SINKS)
    bench.figure("Ctrl-C: the longest wait for any sink", slowest, at_most(0.3), unit="s")
