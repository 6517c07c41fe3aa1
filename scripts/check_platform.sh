#!/usr/bin/env bash
# Builds a copy of the working tree for another platform, and tests it. docs/platforms.md says what each one needs.
# Usage: scripts/check_platform.sh PLATFORM [pytest arguments]
# The copy is kept in $KCORE_WORK, if that is set, so that a second run starts from the first.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
platform=${1:?name a platform: sanitize, oldest, newest, clang, no-openmp, libomp, no-avx2, aarch64 or windows}
shift
work=${KCORE_WORK:-$(mktemp -d)}/$platform
[[ -n ${KCORE_WORK:-} ]] || trap 'rm -rf "${work%/*}"' EXIT
python=$root/.venv/bin/python
export OPENBLAS_NUM_THREADS=1 OMP_WAIT_POLICY=passive PIP_DISABLE_PIP_VERSION_CHECK=1

mkdir -p "$work/kcore"
[[ ! -L $work/kcore/kcore ]] || rm "$work/kcore/kcore"  # left by wine.sh
git -C "$root" ls-files -zco --exclude-standard | tar -C "$root" --null -T - -c | tar -C "$work/kcore" -x
ln -sfn "$root/../shared" "$work/shared"
cd "$work/kcore"
export PYTHONPATH=$PWD

build() { "$python" setup.py -q build_ext --inplace; }

# An environment of its own, from an interpreter and further arguments to pip.
environment() {
    "$1" -m venv --without-pip "$work/venv"
    python=$work/venv/bin/python
    "$root/.venv/bin/python" -m pip --python "$python" install -q --group build --group test "${@:2}"
}

# Prints kcore's account of itself, and insists on these words in it.
expect() {
    config=$("${runner[@]}" "$python" -c "import kcore; kcore.show_config()")
    echo "$config"
    grep -q "$1" <<<"$config"
}

runner=()
tests=(-n auto --maxprocesses 8 --dist worksteal)
# An emulator is slow, and doesn't follow into child processes: it runs the tests of the compiled loops.
emulated_tests=(tests/core/test_{vector_math,expansion}.py tests/kernels/test_{known_values,extreme_parameters}.py)
emulated_tests+=(tests/test_hard_inputs.py "tests/core/test_edges.py::test_"{widths,lengths}"[RBF-float"{32,64}"-baseline]")

case $platform in
    sanitize)
        sanitizers="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"
        CC=gcc CFLAGS="$sanitizers -O1 -g1" LDFLAGS=$sanitizers build
        # Python frees little at exit, so leaks have tests of their own. libstdc++ must load before other C++ throws.
        runner=(
            env "LD_PRELOAD=$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so.6)"
            ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:quarantine_size_mb=16:malloc_context_size=4
            UBSAN_OPTIONS=print_stacktrace=1
        )
        tests+=(--capture=sys)  # or else a report would die with the process
        tests+=(--deselect "tests/test_docs.py::test_example[learn_relevance.py]")  # five minutes of the same few calls
        expect "(OpenMP)"
        ;;
    oldest)
        # Each lower bound on a dependency or an extra, as an exact pin.
        grep -oE '(numpy|scipy|narwhals|threadpoolctl|scikit-learn|matplotlib|dask.array,distributed.)>=[0-9.]+' pyproject.toml |
            sed 's/\[.*]//; s/>=/==/' | sort -u | tee "$work/oldest.txt"
        printf 'pytest<9\npyparsing<3.3\n' >>"$work/oldest.txt"  # later ones warn about those versions
        environment "$python" --constraint "$work/oldest.txt"
        build  # against the oldest NumPy too, whose headers offer the least
        ;;
    newest)
        micromamba create -q -y -p "$work/python" -c conda-forge python
        environment "$work/python/bin/python"
        "$python" --version
        CC=gcc LDSHARED="gcc -shared" build
        ;;
    clang)
        CC=clang build
        expect "compiler: .*Clang"
        expect "(OpenMP)"
        ;;
    libomp)
        # As on macOS: a clang that takes -fopenmp only for its preprocessor, and a library from conda.
        micromamba create -q -y -p "$work/conda" -c conda-forge llvm-openmp
        printf '#!/bin/sh\ncase " $* " in *" -Xpreprocessor -fopenmp "*) ;; *" -fopenmp "*) exit 1 ;; esac\nexec clang "$@"\n' >"$work/cc"
        chmod +x "$work/cc"
        CC=$work/cc CONDA_PREFIX=$work/conda build
        expect "(OpenMP)"
        ldd kcore/_core/scheduler.*.so | grep "$work/conda/lib/libomp"
        tests+=(tests/conformance/test_{resources,processes}.py tests/faults/test_processes.py)
        ;;
    no-openmp)
        printf '#!/bin/sh\ncase " $* " in *" -fopenmp "*) exit 1 ;; esac\nexec cc "$@"\n' >"$work/cc"
        chmod +x "$work/cc"
        CC=$work/cc build
        expect "threads: 1 (built without OpenMP)"
        ;;
    no-avx2)
        build
        runner=(qemu-x86_64 -cpu Nehalem)
        expect "baseline (of baseline)"
        tests=("${emulated_tests[@]}")
        ;;
    aarch64)
        CC=aarch64-linux-gnu-gcc EMULATOR="qemu-aarch64 -L /usr/aarch64-linux-gnu" \
            "$python" -m pytest -q --noconftest --confcutdir=tests/src_c tests/src_c
        arm=$work/python
        micromamba create -q -y -p "$arm" --platform linux-aarch64 -c conda-forge python=3.11 libgomp
        "$python" -m pip install -q --upgrade --no-compile --target "$arm/lib/python3.11/site-packages" --only-binary :all: \
            --python-version 3.11 --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
            numpy scipy narwhals threadpoolctl pandas scikit-learn mpmath hypothesis pytest
        CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" _PYTHON_HOST_PLATFORM=linux-aarch64 \
            CPPFLAGS="-I$arm/include/python3.11 -I$arm/lib/python3.11/site-packages/numpy/_core/include" \
            SETUPTOOLS_EXT_SUFFIX=.cpython-311-aarch64-linux-gnu.so build
        python=$arm/bin/python
        runner=(qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu)
        expect "baseline (of baseline)"
        tests=("${emulated_tests[@]}")
        ;;
    windows)
        source "$root/scripts/wine.sh"
        install_in_wine
        python=$windows/python.exe runner=(in_wine)
        expect "(OpenMP)"
        in_wine "$python" scripts/check_installed.py --repaired
        tests+=(-rfEs)
        ;;
    *) echo "unknown platform: $platform" >&2; exit 2 ;;
esac

"${runner[@]}" "$python" -m pytest -q "${tests[@]}" "$@"
