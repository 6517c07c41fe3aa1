"""What setup.py needs to know of the target and of its compiler."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from setuptools.errors import CompileError, LinkError, PlatformError

OPENMP_PROGRAM = """
#include <omp.h>
#ifndef _OPENMP
#error the flags were ignored
#endif
int probe(void) { return omp_pause_resource_all(omp_pause_soft); }
"""
#: OpenMP's library under GCC and under clang, and those that it may need.
WINDOWS_LIBRARIES = ["libgomp-1.dll", "libomp.dll", "libwinpthread-1.dll", "libgcc_s_seh-1.dll", "libdl.dll"]
NO_WINDOWS_COMPILER = (
    "kcore needs the vector extensions of GCC or clang, which Microsoft's compiler lacks, and found neither for "
    "MinGW-w64. Install MinGW-w64's GCC (in MSYS2: pacman -S mingw-w64-ucrt-x86_64-gcc) or its clang (llvm-mingw), "
    "and put its bin folder on PATH, or name it in CC."
)


class OpenMP(NamedTuple):
    compile_flags: list[str]
    link_flags: list[str]


def target() -> str:
    """The platform that is built for, such as "win-amd64"."""
    if sys.platform == "darwin":  # python.org's Python would build for two processors, with one set of flags
        return "macosx " + os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")
    return sysconfig.get_platform()


def is_windows(target: str) -> bool:
    return target.startswith(("win", "mingw"))


def instruction_sets(target: str) -> dict[str, list[str]]:
    if not any(name in target for name in ("x86_64", "amd64")) or "arm64" in target:
        return {"baseline": []}
    avx512 = ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mfma"]
    return {"baseline": [], "avx2": ["-mavx2", "-mfma"], "avx512": avx512}


def ask(compiler: str, question: str) -> str:
    try:
        return subprocess.run([*shlex.split(compiler), question], capture_output=True, text=True).stdout.strip()
    except OSError:
        return ""


def windows_compiler() -> str:
    """The command of a compiler for 64-bit MinGW-w64."""
    for compiler in [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]:
        if shutil.which(compiler):  # setuptools splits the command, and would take backslashes for escapes
            compiler = shlex.quote(Path(compiler).as_posix())
        machine = ask(compiler, "-dumpmachine")
        if machine.startswith(("x86_64", "aarch64")) and machine.endswith(("mingw32", "windows-gnu")):
            return compiler
    raise PlatformError(NO_WINDOWS_COMPILER)


def windows_flags(compiler: str) -> list[str]:
    # GCC spills vectors to a stack that it doesn't align for them (its bug 54412).
    unaligned = [] if "clang" in ask(compiler, "--version") else ["-Wa,-muse-unaligned-vector-move"]
    return ["-DMS_WIN64", "-DNDEBUG", "-fwrapv", *unaligned]


def windows_libraries(compiler: str) -> Iterator[Path]:
    """The compiler's libraries that must lie beside the modules, since Python doesn't look for them on PATH."""
    beside_compiler = Path(shutil.which(shlex.split(compiler)[0]) or "").parent
    for name in WINDOWS_LIBRARIES:
        places = [beside_compiler / name, Path(ask(compiler, f"-print-file-name={name}"))]
        yield from [path for path in places if path.is_file()][:1]


def openmp_candidates() -> Iterator[OpenMP]:
    """Apple's clang refuses -fopenmp, but its preprocessor takes it. The library then comes from conda or Homebrew."""
    yield OpenMP(["-fopenmp"], ["-fopenmp"])
    # The environment's own library is first: NumPy may load it too, and a second copy would abort the process.
    prefixes = [os.environ.get("LIBOMP_PREFIX"), sys.base_prefix, os.environ.get("CONDA_PREFIX")]
    prefixes += [f"{root}/opt/libomp" for root in (os.environ.get("HOMEBREW_PREFIX", "/opt/homebrew"), "/usr/local")]
    for prefix in filter(None, prefixes):
        if any(Path(prefix, "lib").glob("libomp.*")):
            yield OpenMP(
                ["-Xpreprocessor", "-fopenmp", f"-I{prefix}/include"],
                [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lomp"],
            )


def find_openmp(compiler: Any) -> OpenMP | None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "probe.c")
        source.write_text(OPENMP_PROGRAM)
        for openmp in openmp_candidates():
            try:
                objects = compiler.compile([str(source)], folder, extra_postargs=openmp.compile_flags)
                # Linked as the modules are: an executable wouldn't get the user's LDFLAGS.
                compiler.link_shared_object(objects, "probe.so", folder, extra_postargs=openmp.link_flags)
            except (CompileError, LinkError):
                continue
            return openmp
    return None
