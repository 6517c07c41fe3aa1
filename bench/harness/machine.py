"""One line of hardware and versions."""

import contextlib
import io
import os
import platform
import re
import sys
from pathlib import Path

from threadpoolctl import threadpool_info

import kcore as kc

LIBRARIES = ["numpy", "scipy", "sklearn", "torch", "jax", "numba"]


def usable_cores():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def describe_machine():
    versions = [f"{name} {sys.modules[name].__version__}" for name in LIBRARIES if name in sys.modules]
    blas = {each.get("architecture") or "unknown" for each in threadpool_info() if each["user_api"] == "blas"}
    return (
        f"{_processor()}, {usable_cores()} cores, {platform.system()}; {_kcore_config()}; "
        f"BLAS kernels: {', '.join(sorted(blas))}; Python {platform.python_version()}, {', '.join(versions)}."
    )


def _processor():
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return model[1] if model else platform.machine()


def _kcore_config():
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        kc.show_config()
    return ", ".join(" ".join(line.split()) for line in printed.getvalue().splitlines())
