PYTHON ?= python3
JOBS ?= 2
DATA ?= data/physionet2012
BIN := .venv/bin
INSTALLED := .venv/.installed
IN_PARALLEL := --numprocesses $(JOBS) --dist loadfile

.PHONY: install demo test test-slow test-ray test-all drills lint bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "medsweep needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/python sweeps/dgpvae_hirid.py --data demo --preset quick --steps 180

test: $(INSTALLED)
	$(BIN)/python -m pytest -m 'not (slow or ray or drill)' $(IN_PARALLEL)

test-slow: $(INSTALLED)
	$(BIN)/python -m pytest -m 'slow and not (ray or drill)' $(IN_PARALLEL)

test-ray: $(INSTALLED)
	$(BIN)/python -m pytest -m 'ray and not drill' --durations=20

test-all: test test-slow test-ray

drills: $(INSTALLED)
	$(BIN)/python -m pytest -m drill $(IN_PARALLEL)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks.dgpvae_step
	$(BIN)/python -m benchmarks.sdtnet_step
	$(BIN)/python -m benchmarks.own_model
	$(BIN)/python -m benchmarks.own_dataset
	$(BIN)/python -m benchmarks.prepare_hirid
	$(BIN)/python -m benchmarks.prepare_tables
	$(BIN)/python -m benchmarks.report
	$(BIN)/python -m benchmarks.many_sweeps
	$(BIN)/python -m benchmarks.platform_cost
	$(BIN)/python -m benchmarks.predict
	$(BIN)/python -m benchmarks.host_time
	for name in start_up worker_time feeding whole_sweep time_to_score; do $(BIN)/python -m benchmarks.$$name $(DATA) || exit; done
