"""Builds the compiled core. Everything else is declared in pyproject.toml."""

import os
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy
from Cython import Tempita
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

toolchain = SimpleNamespace(**runpy.run_path("scripts/toolchain.py"))
TARGET = toolchain.target()
CORE = Path("kcore/_core")
GENERATED, C_FILES = Path("build/generated"), Path("build/c")
LOOPS_IN_C = C_FILES / GENERATED / "_loops.c"
HEADERS = [str(path) for path in sorted(Path("src_c").glob("*.h"))]

# No -ffast-math and no -march=native: results are exact to rounding, and a build runs anywhere.
FLAGS = ["-ffp-contract=fast", "-fno-math-errno", "-Wno-psabi", "-Wno-unused-function"]
# Checks ask for -O1, which compiles several times as fast. Any other level in CFLAGS is only a platform's default.
if "-O1" not in os.environ.get("CFLAGS", "").split():
    FLAGS += ["-O3", "-g0"]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
    "binding": False,  # or else each module would compile its own copy of a type for functions
}
NUMPY_API = "NPY_2_0_API_VERSION"
INSTRUCTION_SETS = toolchain.instruction_sets(TARGET)


def extension(name: str, source: Path, flags: list[str]) -> Extension:
    return Extension(
        f"kcore._core.{name}",
        [str(source)],
        include_dirs=["src_c", numpy.get_include()],
        # Without a target, NumPy 2.0 to 2.2 hide PyDataMem_SetHandler, which is newer than their default one.
        define_macros=[("NPY_NO_DEPRECATED_API", NUMPY_API), ("NPY_TARGET_VERSION", NUMPY_API)],
        extra_compile_args=FLAGS + flags,
        depends=HEADERS,
    )


def generate(name: str, text: str) -> Path:
    """A file that is rewritten only when its text changes, so that nothing is recompiled needlessly."""
    path = GENERATED / name
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return path


def loops(name: str, bits: int, flags: list[str]) -> Extension:
    """The one source of loops under a name of its own. Only the name of the entry point matters to Python."""
    source = generate(f"_loops_{name}.c", f'#define PyInit__loops PyInit__loops_{name}\n#include "{LOOPS_IN_C.name}"\n')
    # The loops are specialised by inlining, so that must not be left to the compiler's judgement.
    always_inline = "-DCYTHON_INLINE=inline __attribute__((always_inline))"
    module = extension(source.stem, source, [*flags, f"-DKCORE_REAL={bits}", always_inline])
    module.include_dirs.append(str(LOOPS_IN_C.parent))
    module.depends = [*HEADERS, str(LOOPS_IN_C)]
    return module


def translate(modules: list[Extension]) -> None:
    """From Cython to C. That takes a while, so it waits for a build, and the loops are translated only once."""
    in_cython = [module for module in modules if module.sources[0].endswith(".pyx")]
    all_loops = extension("_loops", generate("_loops.pyx", 'include "module.pxi"\n'), [])
    include_path = [".", str(CORE / "loops"), str(GENERATED)]
    translated = cythonize(
        [all_loops, *in_cython], build_dir=str(C_FILES), include_path=include_path, compiler_directives=DIRECTIVES
    )
    sources = {module.name: module.sources for module in translated}
    for module in in_cython:
        module.sources = sources[module.name]


class BuildCore(build_ext):
    def run(self) -> None:
        translate(self.extensions)
        if not toolchain.is_windows(TARGET):
            return super().run()
        compiler = os.environ["CC"] = toolchain.windows_compiler()
        if os.name == "nt":
            self.compiler = "mingw32"
        flags = toolchain.windows_flags(compiler)
        for module in self.extensions:
            module.extra_compile_args += flags
        super().run()
        for library in toolchain.windows_libraries(compiler):
            self.copy_file(str(library), str(Path(self.get_ext_fullpath("kcore._core.scheduler")).parent))

    def build_extensions(self) -> None:
        if openmp := toolchain.find_openmp(self.compiler):
            scheduler = next(module for module in self.extensions if module.name.endswith(".scheduler"))
            scheduler.extra_compile_args += openmp.compile_flags
            scheduler.extra_link_args += openmp.link_flags
        else:
            self.warn("found no OpenMP, so kcore will run on one thread. On macOS, run `brew install libomp` first.")
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()


terms = runpy.run_path("kcore/_graph/terms.py")["TERMS"]
for template in CORE.glob("loops/*.tp"):
    generate(template.stem, Tempita.sub(template.read_text("utf-8"), TERMS=terms))
codes = runpy.run_path("kcore/_graph/codes.py")
enums = (f"cdef enum {name}:\n    {', '.join(codes[name].__members__)}\n" for name in ("Op", "Fold"))
generate("codes.pxd", "".join(enums))

# The longest to compile go first, so that the processors finish together.
modules = [loops(f"{name}_float{bits}", bits, flags) for name, flags in INSTRUCTION_SETS.items() for bits in (32, 64)]
modules += [loops("extended", 80, [])]
modules += [extension(source.stem, source, []) for source in sorted(CORE.glob("*.pyx"))]

setup(cmdclass={"build_ext": BuildCore}, ext_modules=modules)
