PYTHON ?= python3
BIN := .venv/bin
FOLDERS := workloads predictors sim policies experiments

.PHONY: demo test coverage lint format docs bench wheel-test lowest-test slurm-lab slurm-loop

demo: .venv/installed
	$(BIN)/batchcast demo

test: lint
	$(BIN)/pytest -q -n 2

# Coverage can't see into compiled code, so these tests run uncompiled. TESTS picks others.
# Those that replay weeks of jobs, or real logs, are left out: they would take too long.
coverage: TOO_SLOW = test_forecast or test_memory_when_needed or test_references or mason or erlang or starv or test_bookings
coverage: TESTS = tests/sim tests/policies -k "not ($(TOO_SLOW))"
coverage: .venv/installed-dev
	NUMBA_DISABLE_JIT=1 $(BIN)/coverage run -m pytest -q $(TESTS)
	$(BIN)/coverage html --quiet
	$(BIN)/coverage report

lint: .venv/installed-dev build/typing/batchcast
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: .venv/installed-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
	$(BIN)/python docs/key_tables.py

docs: .venv/installed-docs build/typing/batchcast
	$(BIN)/mkdocs build --quiet --strict

bench: .venv/installed-dev
	$(BIN)/python -m batchcast.experiments.benchmarks

# Installs the wheel outside the checkout, and runs the demo, advice, a plan and the shipped regression scenarios from it.
wheel-test: | $(BIN)/pip
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	git ls-files -z | xargs -0 tar cf - | (mkdir "$$scratch/source" && tar xf - -C "$$scratch/source"); \
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir "$$scratch" "$$scratch/source"; \
	$(PYTHON) -m venv "$$scratch/venv"; cd "$$scratch"; rm -r source; \
	venv/bin/pip install --quiet batchcast-*.whl; \
	venv/bin/batchcast demo; \
	venv/bin/batchcast run --set workload.days=7 --out week > /dev/null; \
	venv/bin/batchcast export week --format swf --out week.swf; \
	venv/bin/batchcast advise --trace week.swf; \
	printf '[plan]\nbudget = 20\nyears = 1\n[plan.offers.more]\nprice = 10\ncores = 32\n' > plan.toml; \
	venv/bin/batchcast plan plan.toml; \
	venv/bin/batchcast check venv/lib/*/site-packages/batchcast/experiments/regression/*.toml

# Runs the tests on the lowest version of each library that pyproject.toml allows. TESTS picks some of them.
lowest-test:
	$(PYTHON) -m venv --clear build/lowest
	sed -n 's/.*"\([a-z][a-z0-9-]*\)[^"<>]*>=\([0-9.]*\)[",].*/\1==\2/p' pyproject.toml | grep -v ^setuptools > build/lowest/versions.txt
	build/lowest/bin/pip install --quiet --no-compile --constraint build/lowest/versions.txt --editable ".[dev]"
	build/lowest/bin/pytest -q $(TESTS)

# Runs a real Slurm on emulated nodes, and compares replays with it. It needs root, and names any package that is missing.
slurm-lab: .venv/installed
	$(BIN)/python -m batchcast.experiments.studies.slurm run build/slurm-lab

# Follows advice on a real Slurm with a fast clock, and compares the effect with the prediction. It needs root too.
slurm-loop: .venv/installed
	$(BIN)/python -m batchcast.experiments.studies.slurm.loop run build/slurm-loop

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/installed

.venv/installed-docs: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[docs]"
	touch $@ .venv/installed

# Gives mypy, MkDocs and editors the layout of the installed package.
build/typing/batchcast:
	mkdir -p $@
	for folder in $(FOLDERS); do ln -s ../../../$$folder $@/$$folder; done
