# Part of check_platform.sh: cross-builds a wheel for Windows, and installs it in Windows' own CPython under Wine.

version=$("$python" -c "import sysconfig; print(sysconfig.get_python_version())")
windows=$work/python
# Wine's own C libraries lack functions that NumPy calls, so Microsoft's are used. Its debugger would hang after a crash.
export WINEPREFIX=$work/wine WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase,vcruntime140,vcruntime140_1,msvcp140=n,b;winedbg.exe="
export KMP_AFFINITY=disabled  # or PyTorch's OpenMP would ask for a function that Wine lacks

# Python can't start there if its standard streams are files.
in_wine() { : | wine "$@" 2>&1 | cat; }

install_in_wine() {
    if [[ ! -e $windows/ready ]]; then
        micromamba create -q -y -p "$windows" --platform win-64 -c conda-forge "python=$version"
        rm -rf "$windows"/DLLs/_wmi.pyd "$windows/lib"  # Wine 8 lacks a function of the one, and takes the other for Lib
        in_wine winecfg -v win10
        # Libraries in Rust, such as polars, take random numbers from a library that Wine 8 lacks.
        echo 'char SystemFunction036(void *, long); int ProcessPrng(void *p, long long n) { return SystemFunction036(p, n); }' |
            x86_64-w64-mingw32-gcc-posix -shared -xc - -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll"
        # Unlike pip, uv picks the dependencies that the target needs.
        "$python" -m pip install -q --group windows
        "$python" -m uv pip install -q --python "$python" --python-platform windows --only-binary :all: \
            --target "$windows/Lib/site-packages" --group build --group test pip
        # Dask would wait for ever for the coarse ticks of Windows' clock.
        sed -i 's/^if WINDOWS and /if False and /' "$windows/Lib/site-packages/distributed/metrics.py"
        in_wine "$windows/python.exe" -m compileall -qq -j0 "$windows/Lib" || true  # some packages ship broken examples
        touch "$windows/ready"
    fi

    rm -rf dist
    printf '[build_ext]\nlibraries = python%s\nlibrary_dirs = %s\n' "${version/./}" "$windows/libs" >"$work/cross.cfg"
    local compiler=${CC:-x86_64-w64-mingw32-gcc-posix}
    CC=$compiler LDSHARED="$compiler -shared -s" _PYTHON_HOST_PLATFORM=win-amd64 DIST_EXTRA_CONFIG=$work/cross.cfg \
        CPPFLAGS="-I$windows/include -I$windows/Lib/site-packages/numpy/_core/include" \
        SETUPTOOLS_EXT_SUFFIX=.cp${version/./}-win_amd64.pyd "$python" -m pip wheel -q --no-deps --no-build-isolation -w dist .
    unset PYTHONPATH CC
    in_wine "$windows/python.exe" -m pip install -q --no-index --no-deps --force-reinstall dist/*.whl
    # The tests must find the installed package, and look for its doctests in this folder.
    rm -rf kcore
    ln -s "$windows/Lib/site-packages/kcore" kcore
}
