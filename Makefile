# `make figures` and `make test` set up .venv by themselves.
PYTHON ?= python3
CORES ?= all
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: figures arks test test-fast docs lint format pins
figures: .venv/installed
	$(BIN)/snakemake --cores $(CORES)

arks: .venv/installed-arks
	$(BIN)/snakemake arks --cores $(CORES)

# Slurm, conda and fresh installs are slow, so they wait for KERNELDRO_TEST_ALL=1, as in .ci/run.
SLOW := --ignore tests/system/test_cluster.py --ignore tests/system/test_install.py
# The tests start hundreds of jobs. Where Python keeps no bytecode, each would compile the library.
test: .venv/installed-dev
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest --numprocesses auto --dist loadfile $(if $(KERNELDRO_TEST_ALL),,$(SLOW))

# For work on the library. It starts no pipeline, and leaves out the soak and the slowest files.
LIBRARY := api balls certificate kernels losses numerics selection solvers
SLOWEST := losses/test_decisions solvers/test_quadratic_mmd solvers/test_large_mmd \
	solvers/test_two_stages solvers/test_whole_box api/test_robust_mean
test-fast: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto $(LIBRARY:%=tests/%) $(SLOWEST:%=--ignore tests/%.py)

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow/rules
	$(BIN)/snakemake --lint

format: .venv/installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/snakefmt Snakefile workflow/rules

# Needs uv. Add UPGRADE=--upgrade to move the pins forward, as far as conda-forge has them too.
COMPILE := uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-annotate \
	--custom-compile-command "make pins" $(UPGRADE)
pins:
	$(COMPILE) -o envs/requirements.txt
	$(COMPILE) --extra dev --extra cluster -c envs/requirements.txt -o envs/requirements-dev.txt
	uv run --quiet --no-project --with packaging envs/write_conda.py

.venv/installed: envs/requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "kerneldro needs Python 3.11 or newer: run make PYTHON=python3.11")'
	$(BIN)/python -m pip --version > /dev/null 2>&1 || $(PYTHON) -m venv .venv
	$(PIP) -r envs/requirements.txt
	$(PIP) --no-deps --editable .
	touch $@

.venv/installed-arks: .venv/installed envs/requirements-arks.txt
	$(PIP) -r envs/requirements-arks.txt
	touch $@

.venv/installed-dev: .venv/installed-arks envs/requirements-dev.txt
	$(PIP) -r envs/requirements-dev.txt
	touch $@
