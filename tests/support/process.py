"""Run code in a fresh interpreter, for behaviour that is fixed at import or belongs to a process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import kcore


def run_python(code, **environment):
    """What `code` prints. It must succeed."""
    # Import the same kcore as this process did, whatever the working directory.
    path = [str(Path(kcore.__file__).parents[1]), *sys.path]
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(path), **environment},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def run_until_ctrl_c(setup, call, after_seconds, then=""):
    """Interrupt a long call. Prints the seconds it took to answer, followed by the expression `then`."""
    return run_python(f"""
        import os, signal, threading, time
        import numpy as np, kcore as kc

        def interrupt():
            global sent
            sent = time.monotonic()
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs inherit "ignore"
        {setup}
        threading.Timer({after_seconds}, interrupt).start()
        try:
            {call}
        except KeyboardInterrupt:
            print(time.monotonic() - sent, {then})
    """)
