PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint bench bench-commands docs clean

demo: $(VENV)/.base
	$(BIN)/tidegate pipeline validate examples/orders.yml
	$(BIN)/tidegate pipeline run examples/orders.yml

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses auto $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench-commands: $(VENV)/.dev
	$(BIN)/python -m compileall -q src
	$(BIN)/python bench/commands.py $(ARGS)

bench: $(VENV)/.base
	$(BIN)/python -m compileall -q src
	$(BIN)/python bench/pipelines.py $(ARGS)

docs: $(VENV)/.base
	$(BIN)/python -m tidegate.artifacts.reference > docs/commands.md

clean:
	rm -rf $(VENV) examples/out bench/data

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Tidegate needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/.base
