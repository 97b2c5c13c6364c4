PYTHON ?= python3
DATA ?= data
BIN := .venv/bin
GPU_BIN := .venv-gpu/bin
# The release that the GPU's tests are run with.
TORCH ?= torch==2.13.0

.PHONY: demo test test-peers test-gpu test-encoder test-browser test-install lint bench bench-gpu

demo: .venv/base.stamp
	$(BIN)/fewlabel demo

test: .venv/dev.stamp
	$(BIN)/pytest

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

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/%.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

.venv-gpu/stamp: pyproject.toml
	$(PYTHON) -m venv .venv-gpu
	$(GPU_BIN)/pip install --quiet "$(TORCH)" --editable ".[dev,gpu,encoder]"
	touch $@

.peers/stamp: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .peers
	.peers/bin/pip install --quiet --requirement $<
	touch $@
