#!/usr/bin/env bash
# Installs kcore into new environments outside the checkout, and runs the README's first example in each.
# A wheel is first repaired by auditwheel, and is then installed and run with no compiler on the path.
# Usage: scripts/check_install.sh [sdist] [sdist-wheel] [wheel] [git]     (all four by default)
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export PIP_DISABLE_PIP_VERSION_CHECK=1
# pip keeps the wheel that it builds from an sdist here, so `sdist` and `sdist-wheel` share one compilation.
export PIP_CACHE_DIR=$work/cache
unset PYTHONPATH KCORE_SIMD PIP_NO_CACHE_DIR

pip() { "$root/.venv/bin/python" -m pip -q "$@"; }

repair() {
    PATH=$root/.venv/bin:$PATH auditwheel repair --wheel-dir "repaired-$way" "$1" >repair.log 2>&1 || { cat repair.log; exit 1; }
    package=("repaired-$way"/*.whl)
    search_path=$work/env-$way/bin
    checks=(--repaired)
}

# From a copy without ignored files, so that nothing left by an earlier build can hide a gap.
build() {
    mkdir "source-$1"
    git -C "$root" ls-files -zco --exclude-standard | tar -C "$root" --null -T - -c | tar -C "source-$1" -x
    "$root/.venv/bin/python" -m build "--$1" --outdir "built-$1" "source-$1" >build.log 2>&1 || { cat build.log; exit 1; }
}

for way in ${*:-sdist sdist-wheel wheel git}; do
    if [[ $way == sdist* && ! -d built-sdist ]]; then build sdist; fi
    search_path=$PATH checks=()
    case $way in
        sdist) package=(built-sdist/*.tar.gz) ;;
        sdist-wheel) pip wheel --no-deps -w from-sdist built-sdist/*.tar.gz; repair from-sdist/*.whl ;;
        wheel) build wheel; repair built-wheel/*.whl ;;
        git) package=("git+file://$root") ;;
        *) echo "unknown way to install: $way" >&2; exit 2 ;;
    esac
    echo "== $way: ${package[0]##*/}"
    "$root/.venv/bin/python" -m venv --without-pip "env-$way"
    PATH=$search_path pip --python "env-$way/bin/python" install --no-compile "${package[0]}"
    PATH=$search_path "env-$way/bin/python" "$root/scripts/check_installed.py" "${checks[@]}"
done
