PYTHON ?= python3
DATA ?= data
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/base.stamp
	$(BIN)/fewlabel demo

test: .venv/dev.stamp
	$(BIN)/pytest

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/base.stamp .peers/stamp
	$(BIN)/python benchmarks/run.py $(DATA) $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/%.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

.peers/stamp: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .peers
	.peers/bin/pip install --quiet --requirement $<
	touch $@
