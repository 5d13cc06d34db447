# `make figures` and `make test` set up .venv by themselves.
PYTHON ?= python3
CORES ?= all
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: figures test lint format pins
figures: .venv/installed
	$(BIN)/snakemake --cores $(CORES)

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --dist loadscope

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

# Needs uv. Add UPGRADE=--upgrade to move the pins forward.
COMPILE := uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-annotate \
	--custom-compile-command "make pins" $(UPGRADE)
pins:
	$(COMPILE) -o envs/requirements.txt
	$(COMPILE) --extra dev -c envs/requirements.txt -o envs/requirements-dev.txt

.venv/installed: envs/requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "kerneldro needs Python 3.11 or newer: run make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) -r envs/requirements.txt
	$(PIP) --no-deps --editable .
	touch $@

.venv/installed-dev: .venv/installed envs/requirements-dev.txt
	$(PIP) -r envs/requirements-dev.txt
	touch $@
