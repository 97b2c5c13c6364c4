PYTHON ?= python3
# CRF++'s package, crfpy, has no build past Python 3.13. pyenv runs 3.13 only if it is selected.
PEERS_PYTHON ?= PYENV_VERSION=3.13 python3.13
CONDA ?= $(firstword $(foreach each,micromamba mamba conda,$(shell command -v $(each))))
DATA ?= data
BIN := .venv/bin
GPU_BIN := .venv-gpu/bin
# The release that the GPU's tests are run with.
TORCH ?= torch==2.16.0
# Each test file runs whole in one process. PROCESSES=0 runs them all in pytest's own.
PROCESSES ?= logical

.PHONY: demo test test-peers test-gpu test-encoder test-browser test-install lint bench bench-gpu

IS_RECENT := -c 'import sys; sys.exit(sys.version_info < (3, 15))'

demo: .venv/base.stamp
	$(BIN)/fewlabel demo

test: .venv/dev.stamp
	$(BIN)/pytest --numprocesses=$(PROCESSES) --maxprocesses=4 --dist=loadfile

test-peers: .venv/dev.stamp .peers/stamp
	$(BIN)/pytest tests/peers

test-gpu: .venv-gpu/stamp
	$(GPU_BIN)/pytest -m gpu

test-encoder: .venv-gpu/stamp
	$(GPU_BIN)/pytest tests/encoder

test-browser: .venv/dev.stamp .venv/browser.stamp
	$(BIN)/pytest tests/browser

test-install: .venv/dev.stamp
	$(BIN)/pytest tests/install

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev.stamp .peers/stamp
	$(BIN)/python benchmarks/run.py $(DATA) $(ONLY)

bench-gpu: .venv-gpu/stamp
	$(GPU_BIN)/python benchmarks/gpu.py $(DATA)

# An environment that an older Python made is replaced.
.venv/pyvenv.cfg .venv-gpu/pyvenv.cfg: .python-version
	@if $(@D)/bin/python $(IS_RECENT) 2>/dev/null; then touch $@; \
	elif $(PYTHON) $(IS_RECENT); then $(PYTHON) -m venv --clear $(@D); \
	else echo "fewlabel needs Python 3.15 or newer, but $(PYTHON) is older or missing." \
		"Install it, then run: make $(MAKECMDGOALS) PYTHON=python3.15" >&2; exit 1; fi

.venv/base.stamp: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/%.stamp: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

.venv-gpu/stamp: pyproject.toml .venv-gpu/pyvenv.cfg
	$(GPU_BIN)/pip install --quiet --no-compile "$(TORCH)" --editable ".[dev,gpu,encoder]"
	touch $@

.peers/stamp: benchmarks/peers/requirements.txt
	rm -rf .peers
	@if $(PEERS_PYTHON) -c '' 2>/dev/null; then $(PEERS_PYTHON) -m venv .peers; \
	elif [ -n "$(CONDA)" ]; then "$(CONDA)" create --quiet --yes --prefix "$(CURDIR)/.peers" \
		--override-channels --channel conda-forge python=3.13 pip; \
	else echo "The peers need Python 3.13. Put python3.13 on the PATH, or name it in PEERS_PYTHON," \
		"or install micromamba or conda, with which make fetches it." >&2; exit 1; fi
	.peers/bin/python -m pip install --quiet --no-compile --requirement $<
	touch $@
