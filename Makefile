PYTHON ?= python3
BIN := .venv/bin
DATA ?= ../shared/data
BUDGET ?= 10

.PHONY: demo test test-integration lint docs bench bench-quality bench-honesty bench-forecast bench-in-use bench-related bench-survival bench-predict

demo: .venv/.base
	$(BIN)/fivefold fit src/fivefold/data/penguins.csv --target body_mass_g --trials 8 \
		--out penguins.ff --report penguins.html

test: .venv/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile

test-integration: .venv/.dev
	$(BIN)/pytest -q tests/integration

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.docs
	$(BIN)/mkdocs build

bench: .venv/.bench
	$(BIN)/python benchmarks/speed.py

bench-quality: .venv/.bench
	$(BIN)/python benchmarks/quality.py $(DATA) --budget $(BUDGET)

bench-honesty: .venv/.base
	$(BIN)/python benchmarks/honesty.py

bench-in-use: .venv/.bench
	$(BIN)/python benchmarks/in_use.py $(DATA)

bench-related: .venv/.bench
	$(BIN)/python benchmarks/related.py $(DATA)
	$(BIN)/python benchmarks/events.py $(DATA)

bench-survival: .venv/.bench
	$(BIN)/python benchmarks/survival.py --budget $(BUDGET) --splits 3

bench-predict: .venv/.bench
	$(BIN)/python benchmarks/predict.py $(DATA)
	$(BIN)/python benchmarks/server.py $(DATA)
	$(BIN)/python benchmarks/app.py $(DATA)
	$(BIN)/python benchmarks/batches.py $(DATA)
	$(BIN)/python benchmarks/drift.py $(DATA)

bench-forecast: .venv/.bench
	$(BIN)/python benchmarks/demand.py $(DATA)
	$(BIN)/python benchmarks/totals.py $(DATA)
	$(BIN)/python benchmarks/many_series.py $(DATA)
	$(BIN)/python benchmarks/forecast.py $(DATA)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev .venv/.docs .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
