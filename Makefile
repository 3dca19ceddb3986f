PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
HEADS ?= ../shared/data/heads
REAL_FRAMES ?= $(wildcard ../shared/data/two-people/*.png)
BENCHMARKS ?= reading networks pictures crowd people start_up gallery station frames visits compare sittings history \
	dashboard replay sinks kills hosts soak
LEARN := OPENBLAS_NUM_THREADS=1 $(BIN)/python -m training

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

models: .venv/installed-train
	rm -rf build/training
	$(LEARN).head --heads $(HEADS)
	$(LEARN).template --heads $(HEADS)
	$(LEARN).face_points
	$(LEARN).corpus --heads $(HEADS)
	$(LEARN).detector
	$(LEARN).charts --heads $(HEADS)
	$(LEARN).verifier
	$(LEARN).other_day --heads $(HEADS)
	$(LEARN).colombo --heads $(HEADS)
	$(LEARN).conde --heads $(HEADS)

bench: export NASION_MODELS ?= $(wildcard ../shared/data/models)
bench: .venv/installed-test .venv/installed-bench
	.ci/system-packages
	$(BIN)/python -m benchmarks.faces $(REAL_FRAMES)
	$(BIN)/python -m benchmarks.accuracy $(wildcard $(HEADS))
	$(BIN)/python -m benchmarks.colombo $(addprefix --heads ,$(wildcard $(HEADS)))
	$(BIN)/python -m benchmarks.conde $(addprefix --heads ,$(wildcard $(HEADS)))
	$(BIN)/python -m benchmarks.export $(wildcard $(HEADS))
	set -e; for part in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$part; done

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	-$(BIN)/nasion compile
	touch $@

.venv/installed-%: .venv/installed
	$(INSTALL) --editable '.[$*]'
	touch $@
