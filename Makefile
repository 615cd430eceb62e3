PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test calibrate bench samples reference installs

demo: .venv/core
	$(BIN)/ranklens estimate sample_logs/clicks.csv --score new

test: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto

calibrate: .venv/core
	$(BIN)/python -m studies.calibrate
	$(BIN)/python -m studies.assumptions

samples: .venv/core
	$(BIN)/python sample_logs/make.py

reference: .venv/core
	$(BIN)/python docs/make_reference.py

installs: .venv/core
	$(BIN)/pip install -q uv
	PATH="$(CURDIR)/$(BIN):$$PATH" .ci/installs

bench: .venv/bench
	$(BIN)/python -m benchmarks.run $(ARGS)

.venv/core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/dev .venv/bench: .venv/core
	$(BIN)/pip install -q -e ".[$(@F)]"
	touch $@
