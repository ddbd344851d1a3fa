PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SGDRUN := $(BIN)/sgdrun
STUDIES := sampling optimizers batch-size

.PHONY: all part1 part2 part3 report studies $(STUDIES) test lint bench bench-large clean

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

bench: $(VENV)/.installed-dev
	$(BIN)/python benchmarks/run.py standard methods commands matrix interfaces

bench-large: $(VENV)/.installed-dev
	$(BIN)/python benchmarks/run.py files growth

# runs/ holds results, so it stays.
clean:
	rm -rf $(VENV) dist .hypothesis .mypy_cache .pytest_cache .ruff_cache
	find sgdrun tests benchmarks -name __pycache__ -prune -exec rm -r {} +

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[tune]'
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
