PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# Tests start the command over and over. Under PYTHONDONTWRITEBYTECODE, each start would compile the source anew.
PYTEST := $(BIN)/python -m compileall -q src && $(BIN)/pytest --numprocesses auto --dist loadgroup

.PHONY: demo test test-fast faults lint bigquery-emulator airflow live-airflow bench bench-catalog bench-commands bench-loads bench-memory bench-projects bench-shapes bench-spark bench-specs docs screenshot clean

demo: $(VENV)/.base
	$(BIN)/tidegate pipeline validate examples/orders.yml
	$(BIN)/tidegate pipeline run examples/orders.yml
	$(BIN)/tidegate pipeline validate examples/shop.yml
	$(BIN)/tidegate pipeline run examples/shop.yml

test: $(VENV)/.dev
	$(PYTEST) $(ARGS)

# The tests that need no server and are not slow. See tests/tiers.py.
test-fast: $(VENV)/.dev
	$(PYTEST) -m fast $(ARGS)

# 208 kills and as many signals at random moments, also with four targets at once, and new examples for the fuzzers.
faults: $(VENV)/.dev
	TIDEGATE_EXAMPLES=13 $(BIN)/pytest -s tests/overall/test_faults.py tests/loads/test_parallel_faults.py tests/overall/test_fuzz.py \
		tests/connectors/postgres/test_postgres_cdc_faults.py $(ARGS)

# It pins another DuckDB, so it gets an environment of its own. Older pips cannot resolve it.
bigquery-emulator: | $(BIN)/python
	$(BIN)/python -m venv $(VENV)/bigquery
	$(VENV)/bigquery/bin/python -m pip install --quiet --upgrade pip
	$(VENV)/bigquery/bin/python -m pip install --quiet bqemulator==1.4.0 duckdb==1.5.5 duckdb-extension-spatial==1.5.5 numpy

# Airflow's two major versions, each with the checkout beside it.
airflow: $(VENV)/airflow/3/.installed $(VENV)/airflow/2/.installed

AIRFLOW_3 := apache-airflow==3.4.1
# With the newest cryptography, Airflow 2 cannot read its connections.
AIRFLOW_2 := apache-airflow==2.11.2 cryptography==46.0.5
$(VENV)/airflow/%/.installed: pyproject.toml Makefile | $(BIN)/python
	$(BIN)/python -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --upgrade pip
	$(@D)/bin/python -m pip install --quiet $(AIRFLOW_$*) --editable '.[postgres]'
	@touch $@

# 25 replicated tables under each version's own scheduler.
live-airflow: $(VENV)/.dev airflow
	$(BIN)/pytest -s tests/artifacts/live_airflow.py $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench-catalog: $(VENV)/.dev
	PYTHONPATH=tests $(BIN)/python bench/catalog.py $(ARGS)

bench-commands: $(VENV)/.dev
	$(BIN)/python -m compileall -q src
	$(BIN)/python bench/commands.py $(ARGS)

bench-loads: $(VENV)/.dev
	$(BIN)/python -m compileall -q src
	PYTHONPATH=tests $(BIN)/python bench/loads.py $(ARGS)

bench-memory: $(VENV)/.base
	$(BIN)/python -m compileall -q src
	$(BIN)/python bench/memory.py $(ARGS)

bench-projects: $(VENV)/.dev
	$(BIN)/python -m compileall -q src
	PYTHONPATH=tests $(BIN)/python bench/projects.py $(ARGS)

bench-shapes: $(VENV)/.base
	$(BIN)/python -m compileall -q src
	$(BIN)/python bench/shapes.py $(ARGS)

bench-spark: $(VENV)/.dev
	$(BIN)/python -m compileall -q src
	$(BIN)/python bench/spark.py $(ARGS)

bench-specs: $(VENV)/.dev
	$(BIN)/python -m compileall -q src
	$(BIN)/python bench/specs.py $(ARGS)

bench: $(VENV)/.base
	$(BIN)/python -m compileall -q src
	$(BIN)/python bench/pipelines.py $(ARGS)

docs: $(VENV)/.base
	$(BIN)/python -m tidegate.artifacts.reference > docs/commands.md
	$(BIN)/python -c 'import json, tidegate.commands.registry as r; print(json.dumps(r.summaries(), indent=2))' \
		> src/tidegate/commands/summaries.json
	$(BIN)/python -m tidegate.spec.schema > specs/spec_schema.json
	$(BIN)/python tests/engine/spark/spark_docs.py

screenshot: $(VENV)/.dev
	PYTHONPATH=tests $(BIN)/python tests/catalog/browsing.py docs/catalog.png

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
