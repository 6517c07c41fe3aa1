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
