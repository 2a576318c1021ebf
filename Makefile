PYTHON ?= $(if $(filter Windows_NT,$(OS)),python,python3)
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
OLDEST := $(BIN:.venv/%=.venv-oldest/%)/python
PIP := $(BIN)/python -m pip install --constraint constraints.txt
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4

.PHONY: run test test-slow test-oldest setup lint bench

run: setup
	$(BIN)/python train.py -m name=demo model=itransformer,seasonal_naive pred_len=24,48,96

test: setup
	$(PYTEST)

test-slow: setup
	$(PYTEST) -m slow

# The tests, with each dependency at the lower bound that pyproject.toml gives it.
test-oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	$(OLDEST) -c "import re; bounds = re.findall(r'([\w-]+)>=([\d.]+)', open('pyproject.toml').read()); \
		print(*map('=='.join, bounds), sep='\n')" > .venv-oldest/bounds.txt
	$(OLDEST) -m pip install --constraint .venv-oldest/bounds.txt --editable ".[dev]"
	$(OLDEST) -m pytest --numprocesses auto --maxprocesses 4

lint: setup
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy
	$(BIN)/lint-imports --no-cache

bench: setup
	$(PIP) --editable ".[bench]"
	$(BIN)/python -m benchmarks.throughput
	$(BIN)/python -m benchmarks.whole_runs
	$(BIN)/python -m benchmarks.models
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.sweeps
	$(BIN)/python -m benchmarks.own_data

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable ".[dev]"
	$(BIN)/python -c "open('$@', 'w').close()"
