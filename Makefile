PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint benchmark gpu api

demo: $(VENV)/.installed
	$(BIN)/jaxpaths count examples/town.csv --source Harbour --target Castle
	$(BIN)/jaxpaths sample examples/town.csv --source Harbour --target Castle --cost minutes --beta 0.3 -n 5

test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n auto

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(VENV)/.installed-benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

gpu: $(VENV)/.installed-dev $(VENV)/.installed-benchmarks
	$(BIN)/pip install --quiet "jax[cuda13]"
	$(BIN)/python -c "import jax; jax.devices('gpu')"
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(BIN)/pytest -q
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(BIN)/python -m benchmarks $(ARGS)

api: $(VENV)/.installed-dev
	$(BIN)/python docs/make_api.py > docs/api.md

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
