# `make run` and `make test` set up a virtual environment first. ARGS goes to petapy or to pytest.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test quick lowest lint manual

run: $(VENV)/.installed
	$(BIN)/petapy run configs/dictionary.yaml $(ARGS)

test: $(VENV)/.installed-for-tests
	$(BIN)/python -m pytest -n logical --maxprocesses 8 --dist worksteal $(ARGS)

quick: $(VENV)/.installed-for-tests
	$(BIN)/python -m pytest -n logical --maxprocesses 8 --dist worksteal -m "not (emulated or mpi or process or docs or slow)" $(ARGS)

# The quick tests, on the lowest versions that pyproject.toml allows.
lowest:
	mkdir -p build
	$(PYTHON) .ci/lowest > build/lowest.txt
	$(MAKE) quick VENV=build/lowest BOUNDS="--constraint build/lowest.txt"

manual: $(VENV)/.installed-for-docs
	$(BIN)/mkdocs build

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
	$(BIN)/python -m pip install --quiet $(BOUNDS) --editable '.[test]'
	touch $@

$(VENV)/.installed-for-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
