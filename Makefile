PYTHON ?= python3
# The torch release that crax is tested with.
TORCH ?= torch==2.16.0
# PyPI's torch for Linux brings about 3 GB of CUDA. Leave this empty to get it on a machine with no GPU.
TORCH_CPU_INDEX ?= https://download.pytorch.org/whl/cpu
BIN := .venv/bin
# Most modules are never imported, so Python is left to compile and keep those that are.
PIP := $(BIN)/pip install --no-compile
# uv is several times as quick. It does not read pip's settings, which may name the only index within reach.
install = $(BIN)/uv pip install --python $(BIN)/python $(1) || $(PIP) $(1)
unexport PYTHONDONTWRITEBYTECODE

SEEDS ?= 40
# The planners' tasks need .pomdp files that belong to others.
SUITES ?= pobax pobax_best long_memory long_memory_best popgym popgym_best $(if $(POMDP_FILES),planners planners_best)

.PHONY: quickstart ladder ingredients figures ablations alternatives benchmarks tune redraw bench chromium test

# With no NVIDIA GPU, torch comes from this disk if pip has it, or else from the CPU index, or else from PyPI.
.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	if [ -n '$(TORCH_CPU_INDEX)' ] && [ "$$(uname)" = Linux ] && ! nvidia-smi -L >/dev/null 2>&1; then \
		$(PIP) --no-deps --no-index '$(TORCH)' 2>/dev/null \
		|| $(PIP) --no-deps --retries 0 --timeout 10 --index-url '$(TORCH_CPU_INDEX)' '$(TORCH)' \
		|| echo "The CPU build of torch is out of reach, so pip takes its usual one."; \
	fi
	$(PIP) uv
	$(call install,'$(TORCH)' --editable .)
	touch $@

.venv/.installed-%: .venv/.installed
	$(call install,--editable '.[$*]')
	touch $@

quickstart: .venv/.installed
	$(BIN)/crax +experiment=quickstart
	$(BIN)/crax-report multirun_outputs/quickstart

ladder: .venv/.installed
	$(BIN)/crax +experiment=ladder
	$(BIN)/crax-env rock_sample --solve
	$(BIN)/crax-env rock_sample size=7 rocks=8 version=1 --solve
	$(BIN)/crax-report multirun_outputs/ladder
	$(BIN)/python experiments/ladder.py multirun_outputs/ladder/report multirun_outputs/ladder/report/ladder.png

figures: .venv/.installed
	$(BIN)/crax +experiment=paper "seed=range(5000,$$((5000 + $(SEEDS))))"
	$(BIN)/crax-env rock_sample --solve
	$(BIN)/crax-report multirun_outputs/paper

ablations alternatives: .venv/.installed
	$(BIN)/crax +experiment=$@
	$(BIN)/crax-env rock_sample size=7 rocks=8 version=1 --solve
	$(BIN)/crax-report multirun_outputs/$@

ingredients: .venv/.installed
	$(BIN)/python experiments/ingredients.py

benchmarks: .venv/.installed-benchmarks
	for suite in $(SUITES); do \
		$(BIN)/crax +experiment=$$suite && $(BIN)/crax-report multirun_outputs/$$suite || exit 1; \
	done

tune: .venv/.installed
	$(BIN)/crax-tune +experiment=paper search=paper
	cp multirun_outputs/tuning/trials.csv experiments/tuning/
	$(BIN)/python experiments/tuning/adopt.py experiments/tuning/trials.csv

redraw: .venv/.installed
	$(BIN)/python experiments/results.py draw
	$(BIN)/python experiments/ladder.py experiments/ladder docs/ladder.png

bench: .venv/.installed-bench
	$(BIN)/python experiments/bench.py $(BENCH)

# The report's page is tested in Chromium: the system's, Debian's if we are root, or else Playwright's own.
chromium:
	command -v chromium || { [ $$(id -u) = 0 ] && apt-get update -qq && apt-get install -qqy --no-install-recommends chromium; } || true

# Many tests wait for other processes, so three workers keep two cores busy.
test:
	$(MAKE) -j2 .venv/.installed-dev chromium
	command -v chromium || $(BIN)/playwright install chromium
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyrefly check
	$(BIN)/pytest -n 3 --dist worksteal

.PHONY: test-slurm
test-slurm: .venv/.installed-dev
	CRAX_TEST_SLURM=1 experiments/slurm/with_cluster.sh $(BIN)/pytest tests/cli/test_launchers.py -k slurm_jobs
