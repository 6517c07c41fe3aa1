"""Run code in a process of its own, without waiting for the large libraries to be imported again.

Each process is forked from a server that has imported those, except on Windows. It imports kcore for itself, so this
module must not. It skips the interpreter's shutdown, so use `process.run_python` to test that a program
ends cleanly.
"""

import gc
import multiprocessing
import os
import tempfile
import textwrap
from pathlib import Path

_SERVER = multiprocessing.get_context("forkserver" if hasattr(os, "fork") else "spawn")
if hasattr(os, "fork"):
    _SERVER.set_forkserver_preload(
        ["narwhals", "pandas", "pytest", "sklearn.datasets", "sklearn.model_selection", "sklearn.svm"]
    )


def run_forked(code, timeout=600, **environment):
    """What `code` prints. It runs in an empty folder, and must succeed."""
    with tempfile.TemporaryDirectory() as folder:
        process = _SERVER.Process(target=_run, args=[textwrap.dedent(code), folder, os.environ | environment])
        process.start()
        process.join(timeout)
        status = process.exitcode
        process.kill()
        output, errors = (Path(folder, name).read_text() for name in (".out", ".err"))
    assert status == 0, output + errors
    return output.strip()


def _run(code, folder, environment):
    gc.freeze()  # or each collection would visit, and so copy, all that the server imported
    gc.set_threshold(50_000)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, name in enumerate([".out", ".err"], start=1):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT), descriptor)
    try:
        exec(code, {"__name__": "__main__"})
    finally:
        for worker in multiprocessing.active_children():  # joblib's idle ones would hold up the exit for minutes
            worker.terminate()
