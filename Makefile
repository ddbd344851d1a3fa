PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SGDRUN := $(BIN)/sgdrun
STUDIES := sampling optimizers batch-size variance-reduction

.PHONY: all part1 part2 part3 report studies $(STUDIES) test lint bench bench-large clean always

all: part1

part1: $(VENV)/.installed
	$(SGDRUN) train configs/alg1.yaml configs/alg2.yaml configs/alg3.yaml configs/alg4.yaml
	$(SGDRUN) plot

part2: $(VENV)/.installed
	$(SGDRUN) train configs/alg1.yaml configs/alg4.yaml
	$(SGDRUN) sweep configs/sweep.yaml
	$(SGDRUN) plot

part3: $(VENV)/.installed
	$(SGDRUN) bench

report: $(VENV)/.installed
	$(SGDRUN) report

studies: $(STUDIES)

$(STUDIES): $(VENV)/.installed
	$(SGDRUN) compare configs/$@.yaml

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n auto --maxprocesses 4

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.installed-bench
	$(BIN)/python benchmarks/run.py standard methods costs commands matrix interfaces fits studies

bench-large: $(VENV)/.installed-bench
	$(BIN)/python benchmarks/run.py fit files growth past_memory

# runs/ holds results, so it stays.
clean:
	rm -rf $(VENV) dist .hypothesis .mypy_cache .pytest_cache .ruff_cache
	find sgdrun tests benchmarks -name __pycache__ -prune -exec rm -r {} +

# The environment stays with the interpreter that made it, until PYTHON names another.
IS_RECENT := import sys; sys.exit(sys.version_info < (3, 11))
IDENTITY := import sys; print(sys.base_prefix, sys.implementation.name, sys.version_info[:2])

$(VENV)/pyvenv.cfg: always
	@if $(BIN)/python -c '$(IS_RECENT)' 2>/dev/null && { [ '$(origin PYTHON)' = file ] || \
	    [ "$$($(BIN)/python -c '$(IDENTITY)')" = "$$($(PYTHON) -c '$(IDENTITY)')" ]; }; then exit 0; fi; \
	if ! $(PYTHON) -c '$(IS_RECENT)'; then \
	    echo "sgdrun needs Python 3.11 or later, and $(PYTHON) is not. Name another, as in: make PYTHON=python3.12" >&2; \
	    exit 1; fi; \
	echo "Making $(VENV) with $(PYTHON)"; \
	$(PYTHON) -m venv $(if $(wildcard $@),--clear) $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.installed: pyproject.toml $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

$(VENV)/.installed-bench: $(VENV)/.installed-dev
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	touch $@
