# `make run` and `make test` set up a virtual environment first. ARGS goes to petapy or to pytest.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test quick lint

run: $(VENV)/.installed
	$(BIN)/petapy run configs/dictionary.yaml $(ARGS)

test: $(VENV)/.installed-for-tests
	$(BIN)/python -m pytest -n logical --maxprocesses 8 --dist worksteal $(ARGS)

quick: $(VENV)/.installed-for-tests
	$(BIN)/python -m pytest -n logical --maxprocesses 8 --dist worksteal -m "not (emulated or mpi or process or docs or slow)" $(ARGS)

lint: $(VENV)/.installed-for-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-for-tests: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[test]'
	touch $@

$(VENV)/.installed-for-lint: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[lint]'
	touch $@
