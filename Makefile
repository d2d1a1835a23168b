PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint peers pins

demo: .venv/.has-base
	$(BIN)/streamplg demo

test: .venv/.has-test
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# What the benchmarks in tools/ compare against.
peers: .venv/.has-peers

# Pin the newest versions that install together. Run it on the oldest supported Python.
pins:
	$(PYTHON) -m venv --clear .venv-pins
	.venv-pins/bin/pip install --quiet ".[test,lint,peers]"
	.venv-pins/bin/pip list --format freeze --exclude streamplg --exclude pip > constraints.txt
	rm -r .venv-pins

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.has-base: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.has-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[$*]"
	touch $@
