PYTHON ?= python3
BIN := .venv/bin
FOLDERS := workloads predictors sim policies experiments

.PHONY: demo test lint format bench

demo: .venv/installed
	$(BIN)/batchcast demo

test: lint
	$(BIN)/pytest -q -n 2

lint: .venv/installed-dev build/typing/batchcast
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: .venv/installed-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

bench: .venv/installed-dev
	$(BIN)/python -m batchcast.experiments.benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/installed

# Gives mypy and editors the layout of the installed package.
build/typing/batchcast:
	mkdir -p $@
	for folder in $(FOLDERS); do ln -s ../../../$$folder $@/$$folder; done
