PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint

run: .venv/run-ready
	$(BIN)/ontoken serve $(ARGS)

test: .venv/test-ready
	$(BIN)/pytest -n 2 $(ARGS)

lint: .venv/test-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ontoken needs Python 3.11 or newer: name one with PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/run-ready: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[semantic]'
	touch $@

.venv/test-ready: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[semantic,postgres,redis,test]'
	touch $@
