PYTHON ?= python3
# The torch release that the measurements in docs/ were made with.
TORCH ?= torch==2.13.0
BIN := .venv/bin

SEEDS ?= 40

.PHONY: quickstart figures bench test

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet '$(TORCH)' --editable .
	touch $@

.venv/.installed-%: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

quickstart: .venv/.installed
	$(BIN)/crax +experiment=quickstart
	$(BIN)/crax-report multirun_outputs/quickstart

figures: .venv/.installed
	$(BIN)/crax +experiment=paper 'seed=range($(SEEDS))'
	$(BIN)/crax-env rock_sample --solve
	$(BIN)/crax-report multirun_outputs/paper

bench: .venv/.installed-bench
	$(BIN)/python experiments/bench.py $(BENCH)

test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2

.PHONY: test-slurm
test-slurm: .venv/.installed-dev
	CRAX_TEST_SLURM=1 experiments/slurm/with_cluster.sh $(BIN)/pytest tests/test_launchers.py -k slurm_jobs
