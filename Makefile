PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
HEADS ?= ../shared/data/heads

.PHONY: demo test lint models bench

demo: .venv/installed
	$(BIN)/nasion demo

test: .venv/installed-test
	.ci/system-packages
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

# mypy cannot follow an editable install's renamed folders, so it gets links under their installed names.
.venv/installed-test: .venv/installed
	$(INSTALL) --editable '.[test]'
	mkdir -p .venv/typed/nasion
	ln -sf ../../../daemon ../../../drivers ../../../pipeline .venv/typed/nasion/
	touch $@
