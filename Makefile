PYTHON ?= python3
uv := $(or $(shell command -v uv),.tools/uv/bin/uv)
bin := .venv/bin

.PHONY: help demo test lint format docs soak bench chart install servers dbt bigquery

help: ## List these commands
	@sed -n 's/^\([a-z]*\):.*## /make \1: /p' Makefile

demo: $(uv) ## Run the main job on a SQLite sample, in demo/
	$(uv) sync --inexact --no-dev
	test -e demo/customers.yaml || $(bin)/rowmill init demo
	$(bin)/rowmill run demo
	head -n 3 demo/out/customers.jsonl

# A file's tests stay on one worker, so that its fixtures are built once.
test: servers dbt bigquery ## Run the tests; ARGS goes to pytest
	$(bin)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: install ## Check style, formatting, layering and types
	$(bin)/ruff check
	$(bin)/ruff format --check
	$(bin)/lint-imports --no-cache --no-logo
	$(bin)/mypy core/src plugins/*/src

format: install ## Mend style and formatting
	$(bin)/ruff check --fix-only
	$(bin)/ruff format

docs: servers ## Build the manual in site/; a broken link or example fails it
	$(uv) sync --inexact --group docs
	NO_MKDOCS_2_WARNING=1 $(bin)/mkdocs build --strict

soak: servers ## Run the long soak test; takes SEED=2, ONLY=postgres, SCALE=0.1 and ARGS
	PYTHONPATH=tests $(bin)/python -m soak $(SEED:%=--seed %) $(SCALE:%=--scale %) $(if $(ONLY),--only $(ONLY)) $(ARGS)

bench: servers ## Run the benchmarks; takes ONLY=name, SCALE=0.01 and RUNS=1
	UV_PROJECT_ENVIRONMENT=.tools/peers $(uv) sync --only-group peers
	PYTHONPATH=tests $(bin)/python -m benchmarks $(ONLY) $(SCALE:%=--scale %) $(RUNS:%=--runs %)

chart: $(uv) ## Draw the README's chart from the last run of the benchmarks
	$(uv) run --no-project --with matplotlib scripts/draw_chart.py .tools/benchmarks docs/benchmarks.svg

install: $(uv) ## Install rowmill and the development tools in .venv
	$(uv) sync --inexact

servers: install ## Install the servers that tests and benchmarks start
	PYTHONPATH=tests $(bin)/python scripts/install_servers.py

# Outside the workspace's lock, where dbt's pins would hold back rowmill's own dependencies.
dbt: install ## Install dbt in .tools/dbt, for the example project
	$(uv) venv --quiet --allow-existing --python $(bin)/python .tools/dbt
	$(uv) pip install --quiet --python .tools/dbt -r docs/examples/dbt-fruit/requirements.txt -e plugins/fuzzy

# Apart for the same reason. With DuckDB's spatial extension at hand, it downloads nothing to start.
bigquery: install ## Install a BigQuery emulator in .tools/bigquery, for the dlt plugin's test
	$(uv) venv --quiet --allow-existing --python $(bin)/python .tools/bigquery
	$(uv) pip install --quiet --no-compile-bytecode --python .tools/bigquery -r tests/plugins/dlt/emulator.txt

.tools/uv/bin/uv:
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet 'uv>=0.14'
