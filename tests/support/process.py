"""Run code in a fresh interpreter, for behaviour that is fixed at import or belongs to a process."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import kcore


def run_python(code, timeout=60, **environment):
    """What `code` prints. It must succeed."""
    # Import the same kcore as this process did, whatever the working directory.
    path = [str(Path(kcore.__file__).parents[1]), *sys.path]
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(path), **environment},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def seconds_to_answer_ctrl_c(call, after_seconds):
    """Interrupt a long call. For use under `run_python`, since the signal goes to the whole process."""
    sent = []

    def interrupt():
        sent.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs inherit "ignore"
    timer = threading.Timer(after_seconds, interrupt)
    timer.start()
    try:
        call()
    except KeyboardInterrupt:
        return time.monotonic() - sent[0]
    finally:
        timer.cancel()
    raise AssertionError("the call ended before it was interrupted")
