"""What the build makes of each platform and compiler. Small scripts stand in for the compilers."""

import sys

import pytest
from setuptools.errors import CompileError, PlatformError

from scripts import toolchain

needs_scripts = pytest.mark.skipif(sys.platform == "win32", reason="this system runs no shell scripts")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a compiler for some machine on an otherwise empty path."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)

    def compiler(name, machine):
        (tmp_path / name).write_text(f'#!/bin/sh\n[ "$1" = -dumpmachine ] && echo {machine} || echo {name} 1.0\n')
        (tmp_path / name).chmod(0o755)
        return str(tmp_path / name)

    return compiler


@pytest.mark.parametrize("target", ["linux-x86_64", "win-amd64", "mingw_x86_64_ucrt_gnu", "macosx -arch x86_64"])
def test_x86_gets_the_vector_loops_under_each_of_its_names(target):
    assert list(toolchain.instruction_sets(target)) == ["baseline", "avx2", "avx512"]


@pytest.mark.parametrize(
    "target", ["linux-aarch64", "win-arm64", "macosx -arch arm64", "macosx -arch arm64 -arch x86_64"]
)
def test_arm_gets_no_flags_for_x86(target):
    assert toolchain.instruction_sets(target) == {"baseline": []}


@needs_scripts
@pytest.mark.parametrize(
    ("name", "machine"),
    [("cl", ""), ("clang", "x86_64-pc-windows-msvc"), ("gcc", "mingw32"), ("gcc", "x86_64-pc-cygwin")],
)
def test_without_mingw_w64_the_error_says_what_to_install(install, name, machine):
    install(name, machine)
    with pytest.raises(PlatformError, match=r"Microsoft's compiler lacks.*Install MinGW-w64's GCC .* or its clang"):
        toolchain.windows_compiler()


@needs_scripts
def test_the_first_compiler_that_suits_windows_is_taken(install, monkeypatch):
    install("gcc", "i686-w64-mingw32")
    install("clang", "x86_64-w64-windows-gnu")
    assert toolchain.windows_compiler() == "clang"
    install("gcc", "x86_64-w64-mingw32")
    assert toolchain.windows_compiler() == "gcc"
    monkeypatch.setenv("CC", install("my gcc", "x86_64-w64-mingw32"))
    assert toolchain.windows_compiler().endswith("/my gcc'")


@needs_scripts
def test_only_gcc_is_told_of_its_unaligned_stack(install):
    flag = "-Wa,-muse-unaligned-vector-move"
    assert flag in toolchain.windows_flags(install("gcc", "x86_64-w64-mingw32"))
    assert flag not in toolchain.windows_flags(install("clang", "x86_64-w64-windows-gnu"))


class ApplesClang:
    def compile(self, sources, folder, extra_postargs):
        if extra_postargs[:2] != ["-Xpreprocessor", "-fopenmp"]:
            raise CompileError("unsupported option '-fopenmp'")

    def link_shared_object(self, objects, name, folder, extra_postargs):
        assert "-fopenmp" not in extra_postargs


@pytest.mark.parametrize(
    ("variable", "below"), [("LIBOMP_PREFIX", ""), ("CONDA_PREFIX", ""), ("HOMEBREW_PREFIX", "/opt/libomp")]
)
def test_apples_clang_gets_libomp(tmp_path, monkeypatch, variable, below):
    for name in ("LIBOMP_PREFIX", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path / "python"))
    monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / f".{below}/lib").mkdir(parents=True)
    (tmp_path / f".{below}/lib/libomp.dylib").touch()
    found, prefix = toolchain.find_openmp(ApplesClang()), f"{tmp_path}{below}"
    assert found.compile_flags == ["-Xpreprocessor", "-fopenmp", f"-I{prefix}/include"]
    assert found.link_flags == [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lomp"]
