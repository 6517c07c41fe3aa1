PYTHON ?= python3
BIN := .venv/bin
CYTHON := $(wildcard kcore/_core/*.pyx kcore/_core/*.pxd kcore/_core/loops/*.pxi)
CORE := setup.py scripts/toolchain.py kcore/_graph/terms.py kcore/_graph/codes.py $(CYTHON) $(wildcard src_c/*.h kcore/_core/loops/*.tp)

.PHONY: demo test test-large test-install test-platform sanitize bench wheel site docs lint clean

demo: .venv/built .venv/with-sklearn
	$(BIN)/python examples/demo.py

# Many tests import kcore in a new process, so it is byte-compiled first.
# Idle threads must not spin, since the test processes already fill the cores.
test: .venv/built .venv/with-test
	$(BIN)/python -m compileall -q kcore
	OPENBLAS_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal

test-large: .venv/built .venv/with-test
	$(BIN)/python -m pytest -q -m large

test-install: .venv/with-package
	scripts/check_install.sh $(WAYS)

test-platform: .venv/with-test
	scripts/check_platform.sh $(PLATFORM)

sanitize: .venv/with-test
	scripts/check_platform.sh sanitize

bench: .venv/built .venv/with-bench
	$(BIN)/python -m pytest bench -q --benchmark-quiet $(if $(ROWS),-k "$(ROWS)") $(if $(SEED),--seed $(SEED))

# auditwheel copies the OpenMP library into the wheel, so that it runs on a machine without a compiler.
wheel: .venv/with-package
	rm -rf build/wheel
	$(BIN)/python -m build --outdir build/wheel
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir dist build/wheel/*.whl

site: .venv/built .venv/with-site
	$(BIN)/mkdocs build

docs: .venv/built .venv/with-test
	for script in gallery guide_pictures speed_chart; do $(BIN)/python docs/scripts/$$script.py || exit; done

lint: .venv/built .venv/with-lint .venv/with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint $(CYTHON)
	$(BIN)/mypy

clean:
	rm -rf .venv build dist *.egg-info kcore/_core/*.so

.venv/tools: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q "pip>=25.1"
	$(BIN)/python -m pip install -q --group build
	touch $@

.venv/with-%: .venv/tools
	$(BIN)/python -m pip install -q --group $*
	touch $@

# The core is built in place, so that a change recompiles only what it touches.
.venv/built: .venv/tools $(CORE)
	$(BIN)/python setup.py -q build_ext --inplace
	$(BIN)/python -c "import os, site; print(os.getcwd(), file=open(site.getsitepackages()[0] + '/kcore.pth', 'w'))"
	touch $@

.PRECIOUS: .venv/with-%
