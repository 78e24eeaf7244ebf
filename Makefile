PYTHON ?= $(or $(shell command -v python`cat .python-version`),python3)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --editable
# onnxruntime has no build for Python 3.15 yet, which is why .python-version names 3.14.
NO_SEMANTIC := "Trying again without the semantic extra, so search will be by keyword alone."
BENCHES ?= compare turns sdk hedging wide soak cluster index retrieval page evaluation

.PHONY: run test lint bench

run: .venv/run-ready
	$(BIN)/ontoken serve $(ARGS)

test: .venv/test-ready
	$(BIN)/pytest -n 2 $(ARGS)

lint: .venv/test-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

bench: .venv/bench-ready .venv-peers/ready
	mkdir -p build/bench
	@for name in $(BENCHES); do \
		echo "== $$name"; \
		$(BIN)/python -m tests.bench.$$name > build/bench/$$name.jsonl || exit; \
		cat build/bench/$$name.jsonl; \
	done
	$(if $(filter compare,$(BENCHES)),$(BIN)/python -m tests.bench.plot build/bench/compare.jsonl build/bench/cpu.svg)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "ontoken needs Python 3.14 or newer: name one with PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/run-ready: setup.cfg | $(BIN)/python
	$(INSTALL) '.[semantic]' || { echo $(NO_SEMANTIC); $(INSTALL) .; }
	touch $@

.venv/test-ready: setup.cfg | $(BIN)/python
	$(INSTALL) '.[semantic,postgres,redis,test]' || { echo $(NO_SEMANTIC); $(INSTALL) '.[postgres,redis,test]'; }
	touch $@

.venv/bench-ready: .venv/test-ready
	$(INSTALL) '.[bench]'
	touch $@

.venv-peers/ready: tests/bench/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement $<
	touch $@
