PYTHON ?= $(if $(filter Windows_NT,$(OS)),python,python3)
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
OLDEST := $(BIN:.venv/%=.venv-oldest/%)/python
PIP := $(BIN)/python -m pip install --constraint constraints.txt
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4

.PHONY: run test test-slow test-hydra test-oldest setup lint bench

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

# The stock Optuna sweeper pins an old Optuna, so these packages go into folders of their own.
NEXT_HYDRA := $(addsuffix ==1.4.0rc3,hydra-core hydra-joblib-launcher hydra-submitit-launcher)
test-hydra: setup
	$(BIN)/python -m pip install --quiet --upgrade --pre --no-deps --target .venv/next-hydra $(NEXT_HYDRA) "omegaconf>=2.4.1rc1,<2.5"
	PYTHONPATH=$(CURDIR)/.venv/next-hydra $(PYTEST) tests/test_config.py tests/test_hydra.py tests/test_sweeps.py
	$(BIN)/python -m pip install --quiet --upgrade --target .venv/optuna-sweeper hydra-optuna-sweeper==1.3.0 hydra-core==1.3.8 numpy==2.4.6
	PYTHONPATH=$(CURDIR)/.venv/optuna-sweeper $(BIN)/python -m pytest -m slow tests/test_hydra.py -k optuna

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
	$(BIN)/python -m benchmarks.serving
	$(BIN)/python -m benchmarks.panels

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable ".[dev]"
	$(BIN)/python -c "open('$@', 'w').close()"
