"""Compiles primitives.c for each vector width and type, and runs it. CC and EMULATOR can name another target."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
COMPILER, EMULATOR = shlex.split(os.environ.get("CC", "cc")), shlex.split(os.environ.get("EMULATOR", ""))
X86_FLAGS = {"avx2": ["-mavx2", "-mfma"], "avx512": ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mfma"]}

pytestmark = pytest.mark.skipif(
    sys.platform == "win32" and not shutil.which(COMPILER[0]), reason="this system has no C compiler"
)


def compile_and_run(flags, folder):
    program = folder / "primitives"
    options = ["-O2", "-ffp-contract=fast", "-Wall", "-Werror", "-Wno-psabi", f"-I{HERE.parents[1] / 'src_c'}"]
    subprocess.run([*COMPILER, *options, *flags, HERE / "primitives.c", "-lm", "-o", program], check=True)
    done = subprocess.run([*EMULATOR, program], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("bits", [32, 64, 80])
def test_baseline(bits, tmp_path):
    compile_and_run([f"-DKCORE_REAL={bits}"], tmp_path)


@pytest.mark.skipif(bool(EMULATOR), reason="these sets are x86's")
@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("name", X86_FLAGS)
def test_wider_vectors(name, bits, tmp_path):
    from kcore._core import dispatch  # not at the top: there is no core to import while cross-compiling

    if name not in dispatch.available():
        pytest.skip(f"this processor lacks {name}")
    compile_and_run([f"-DKCORE_REAL={bits}", *X86_FLAGS[name]], tmp_path)
