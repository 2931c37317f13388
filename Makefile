PYTHON ?= python3
VENV ?= .venv
JAX ?= jax
BIN = $(VENV)/bin

.PHONY: demo test lint bench coefficients reference

demo: $(VENV)/cli.installed
	mkdir -p build
	$(BIN)/python examples/simulate.py build/experiments.csv
	$(BIN)/jaxconj screen build/experiments.csv --successes conversions --trials visitors \
		--above 0.06 --fdr 0.05 -o build/screened.csv

test: $(VENV)/test.installed
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal $(TESTS)

lint: $(VENV)/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/bench.installed
	status=0; for name in binomial pairs hierarchical comparing sampling scaling calibration everything; do \
		$(BIN)/python benchmarks/$$name.py || status=1; echo; \
	done; exit $$status

coefficients: $(VENV)/test.installed $(VENV)/lint.installed
	$(BIN)/python scripts/make_coefficients.py > jaxconj/special/coefficients.py
	$(BIN)/ruff format jaxconj/special/coefficients.py

reference: $(VENV)/test.installed
	$(BIN)/python scripts/make_reference.py > docs/reference.md

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]' '$(JAX)'
	touch $@
