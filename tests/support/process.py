"""Run code in a fresh interpreter, for behaviour that is fixed at import or belongs to a process."""

import itertools
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import kcore
from tests.support import scheduler


def run_python(code, timeout=60, **environment):
    """What `code` prints. It must succeed. `forked.run_forked` is quicker, where it will do."""
    # Import the same kcore as this process did, whatever the working directory.
    path = [str(Path(kcore.__file__).parents[1]), *sys.path]
    code = "import gc; gc.set_threshold(50_000)\n" + textwrap.dedent(code)  # collections slow down large imports
    result = subprocess.run(
        [sys.executable, "-c", code],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(path), **environment},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def interrupt(call, least_left=3):
    """Press Ctrl-C while the core is at work on a long call, and return the tasks that it then left undone.

    The handler goes by the scheduler's counts, not by a clock. It raises the 20th time that it runs inside a job with
    `least_left` tasks to go. For use in a process of its own, since signals go to the whole process.
    """
    runs = itertools.count(1)

    def handler(*_):
        if scheduler.tasks_left() >= least_left and next(runs) == 20:
            raise KeyboardInterrupt

    kcore.RBF()([[0]])  # a job that finishes, so that an earlier one's count is gone
    scheduler.set_poll_seconds(0)
    try:
        with pressing_ctrl_c(handler):
            call()
    except KeyboardInterrupt:
        return scheduler.tasks_left()
    raise AssertionError("the call ended without running signal handlers while it had work left")


@contextmanager
def pressing_ctrl_c(handler):
    """Another thread raises SIGINT over and over."""

    def press():
        while not is_over.is_set():
            signal.raise_signal(signal.SIGINT)
            time.sleep(0.0002)

    is_over, presser = threading.Event(), threading.Thread(target=press)
    signal.signal(signal.SIGINT, handler)
    presser.start()
    try:
        yield
    finally:
        is_over.set()
        presser.join()
