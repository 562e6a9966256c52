PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs floors studies

demo: .venv/installed
	$(BIN)/pepbayes demo

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile -q -rs $(PYTEST_FLAGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

floors:
	$(PYTHON) .ci/floors.py

studies: .venv/installed
	$(BIN)/python -m studies $(STUDIES_FLAGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/installed
